//! Dates and timestamps as conditions give them.

use super::calendar::{DAY, SECOND, Zone, days};

/// Reads `YYYY-MM-DD [BC]` or an infinity.
pub(super) fn parse_date(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    if let Some(infinity) = infinity(&text, i32::MIN.into(), i32::MAX.into()) {
        return Some(infinity);
    }
    let mut rest = Unread(&text);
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
    let mut rest = Unread(&text);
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

/// Reads `HH:MM[:SS[.FFFFFF]]`.
pub(super) fn parse_time(text: &str) -> Option<i64> {
    let mut rest = Unread(text);
    rest.clock().filter(|_| rest.0.is_empty())
}

fn infinity(text: &str, least: i64, greatest: i64) -> Option<i64> {
    match text {
        "-infinity" => Some(least),
        "infinity" | "+infinity" => Some(greatest),
        _ => None,
    }
}

/// The part of a literal, in lower case, that is still to be read.
struct Unread<'a>(&'a str);

impl Unread<'_> {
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
