//! `date`, `timestamp` and `timestamptz`, in ISO style and in UTC.
//!
//! A date counts days, and a timestamp microseconds, from 2000-01-01 in the Gregorian calendar.
//! The least and the greatest integer are the two infinities. The year before 1 is 1 BC.

use super::digits::{eight, four, put_small, two};
use super::text::{Pen, Slot};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// The calendar repeats every 400 years. Here years begin on 1 March, so that leap days end them.
const ERA_DAYS: i64 = 146_097;
const MARCH_2000: i64 = 60;

/// Whether a timestamp is an instant, with a zone, or only a reading of a clock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zone {
    None,
    Utc,
}

/// The year (0 is 1 BC), month and day.
#[inline(always)]
fn civil(days: i64) -> (i64, u32, u32) {
    // Counting from before any day that can be stored or written keeps the divisions unsigned.
    const ERAS_BEFORE: i64 = 30_000;
    let quarter_days = 4 * (days - MARCH_2000 + ERAS_BEFORE * ERA_DAYS).cast_unsigned() + 3;
    let century = (quarter_days / ERA_DAYS as u64).cast_signed();
    let quarter_days = (quarter_days % ERA_DAYS as u64) as u32 | 3;
    let (year, day) = (quarter_days / 1461, quarter_days % 1461 / 4);
    let (month, day) = ((5 * day + 2) / 153, (5 * day + 2) % 153 / 5 + 1);
    let next_year = u32::from(month >= 10);
    let year = 2000 - 400 * ERAS_BEFORE + 100 * century + i64::from(year + next_year);
    (year, month + 3 - 12 * next_year, day)
}

/// The inverse of [`civil`], for dates that exist.
fn days(year: i64, month: u32, day: u32) -> Option<i64> {
    let months = (year - 2000) * 12 + i64::from(month) - 3;
    let (years, months) = (months.div_euclid(12), months.rem_euclid(12));
    let leap_days = years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400);
    let days = MARCH_2000 + years * 365 + leap_days + (153 * months + 2) / 5 + i64::from(day) - 1;
    (civil(days) == (year, month, day)).then_some(days)
}

/// Writes the day, then whatever `time` writes, then the era if it is BC.
#[inline(always)]
fn write_day(slot: &mut Slot, days: i64, time: impl FnOnce(&mut Pen<'_>)) -> usize {
    let (year, month, day) = civil(days);
    let mut pen = Pen::new(slot);
    match if year > 0 { year } else { 1 - year } as u32 {
        short @ ..10_000 => _ = pen.put(&four(short)),
        long => put_small(&mut pen, long),
    }
    time(pen.put(b"-").put(&two(month)).put(b"-").put(&two(day)));
    if year <= 0 {
        pen.put(b" BC");
    }
    pen.len()
}

fn write_infinity(slot: &mut Slot, negative: bool) -> usize {
    Pen::new(slot).put_first(negative.into(), b"-").put(b"infinity").len()
}

pub(super) fn write_date(slot: &mut Slot, days: i32) -> usize {
    match days {
        i32::MIN | i32::MAX => write_infinity(slot, days < 0),
        _ => write_day(slot, days.into(), |_| ()),
    }
}

pub(super) fn write_timestamp(slot: &mut Slot, micros: i64, zone: Zone) -> usize {
    if matches!(micros, i64::MIN | i64::MAX) {
        return write_infinity(slot, micros < 0);
    }
    write_day(slot, micros.div_euclid(DAY), |pen| {
        let micros = micros.rem_euclid(DAY).cast_unsigned();
        let (seconds, fraction) =
            ((micros / SECOND as u64) as u32, (micros % SECOND as u64) as u32);
        pen.put(b" ").put(&two(seconds / 3600)).put(b":").put(&two(seconds / 60 % 60));
        pen.put(b":").put(&two(seconds % 60));
        if fraction != 0 {
            let digits = eight(fraction * 100);
            let zeros =
                (u64::from_le_bytes(digits) ^ u64::from_le_bytes([b'0'; 8])).leading_zeros();
            pen.put(b".").put_first(8 - zeros as usize / 8, &digits);
        }
        if zone == Zone::Utc {
            pen.put(b"+00");
        }
    })
}

/// Reads `YYYY-MM-DD [BC]` or an infinity.
pub(super) fn parse_date(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    if let Some(infinity) = infinity(&text, i32::MIN.into(), i32::MAX.into()) {
        return Some(infinity);
    }
    let mut rest = Text(&text);
    let days = rest.date()?;
    (rest.0.is_empty() && days < i32::MAX.into() && days > i32::MIN.into()).then_some(days)
}

/// Reads `YYYY-MM-DD [HH:MM[:SS[.FFFFFF]]] [Z | UTC | +HH[:MM]] [BC]` or an infinity. Like
/// PostgreSQL, it ignores the offset for a timestamp without a zone.
pub(super) fn parse_timestamp(text: &str, zone: Zone) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    if let Some(infinity) = infinity(&text, i64::MIN, i64::MAX) {
        return Some(infinity);
    }
    let mut rest = Text(&text);
    let mut micros = rest.date()?.checked_mul(DAY)?;
    if rest.eat("t") || rest.eat(" ") {
        rest.0 = rest.0.trim_start();
        micros = micros.checked_add(rest.clock()?)?;
        rest.0 = rest.0.trim_start();
        let offset = rest.offset()?;
        micros = micros.checked_sub(if zone == Zone::Utc { offset } else { 0 })?;
    }
    (rest.0.is_empty() && micros != i64::MIN && micros != i64::MAX).then_some(micros)
}

fn infinity(text: &str, least: i64, greatest: i64) -> Option<i64> {
    match text {
        "-infinity" => Some(least),
        "infinity" | "+infinity" => Some(greatest),
        _ => None,
    }
}

/// The part of a literal, in lower case, that is still to be read.
struct Text<'a>(&'a str);

impl Text<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn digits(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    /// A number of `least` to `most` digits.
    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at(self.digits().min(most));
        self.0 = rest;
        digits.parse().ok().filter(|_| digits.len() >= least)
    }

    /// Minutes or seconds.
    fn sixtieths(&mut self) -> Option<i64> {
        self.number(2, 2).map(i64::from).filter(|&value| value < 60)
    }

    /// Takes the day from the front, and its era from the back.
    fn date(&mut self) -> Option<i64> {
        let before_christ =
            self.0.strip_suffix("bc").map(|rest| self.0 = rest.trim_end()).is_some();
        let year = i64::from(self.number(4, 7).filter(|&year| year > 0)?);
        let month = self.eat("-").then(|| self.number(1, 2))??;
        let day = self.eat("-").then(|| self.number(1, 2))??;
        days(if before_christ { 1 - year } else { year }, month, day)
    }

    fn clock(&mut self) -> Option<i64> {
        let hours = i64::from(self.number(1, 2)?);
        let minutes = self.eat(":").then(|| self.sixtieths())??;
        let mut micros = (hours * 60 + minutes) * 60 * SECOND;
        if self.eat(":") {
            micros += self.sixtieths()? * SECOND;
            if self.eat(".") {
                let missing = 6_u32.saturating_sub(self.digits() as u32);
                micros += i64::from(self.number(1, 6)?) * 10_i64.pow(missing);
                self.0 = self.0.trim_start_matches('0');
            }
        }
        (micros <= DAY).then_some(micros)
    }

    /// How far the clock is ahead of UTC.
    fn offset(&mut self) -> Option<i64> {
        let sign = if self.eat("+") {
            1
        } else if self.eat("-") {
            -1
        } else {
            return (self.0.is_empty() || self.eat("z") || self.eat("utc")).then_some(0);
        };
        let least = if self.digits() > 2 { 4 } else { 1 };
        let mut clock = self.number(least, 4)?;
        if least == 1 {
            clock = clock * 100 + if self.eat(":") { self.number(2, 2)? } else { 0 };
        }
        let (hours, minutes) = (i64::from(clock / 100), i64::from(clock % 100));
        (hours < 16 && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60 * SECOND)
    }
}
