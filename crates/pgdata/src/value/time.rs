//! The text of dates, times and timestamps, in ISO style and in UTC.

use super::calendar::{DAY, SECOND, Zone, month_and_day, year_and_day};
use super::digits::{eight, four, put_small, two};
use super::pen::{Pen, Slot};
use crate::format::Malformed;

/// `-MM-DD` for each day from 1 March. The table's size spares a bounds check.
static MONTHS_AND_DAYS: [[u8; 8]; 512] = {
    let (mut table, mut index) = ([*b"-00-00  "; 512], 0);
    while index < 366 {
        let ((month, day), text) = (month_and_day(index as u32), &mut table[index]);
        (text[1], text[2]) = (b'0' + month as u8 / 10, b'0' + month as u8 % 10);
        (text[4], text[5]) = (b'0' + day as u8 / 10, b'0' + day as u8 % 10);
        index += 1;
    }
    table
};

/// Writes the day, then whatever `time` writes, then the era if it is BC.
#[inline(always)]
fn write_day(slot: &mut Slot, days: i64, time: impl FnOnce(&mut Pen<'_>)) -> usize {
    let (year, from_march) = year_and_day(days);
    let month_and_day = &MONTHS_AND_DAYS[from_march as usize % 512];
    let mut pen = Pen::new(slot);
    if (1..10_000).contains(&year) {
        // After four digits every piece has a constant place, and needs no bounds check.
        time(pen.put(&four(year as u32)).put_first(6, month_and_day));
        return pen.len();
    }
    match if year > 0 { year } else { 1 - year } as u32 {
        short @ ..10_000 => _ = pen.put(&four(short)),
        long => put_small(&mut pen, long),
    }
    time(pen.put_first(6, month_and_day));
    pen.put_first(if year > 0 { 0 } else { 3 }, b" BC").len()
}

#[cold]
fn write_infinity(slot: &mut Slot, sign: i64) -> usize {
    Pen::new(slot).put_first((sign < 0).into(), b"-").put(b"infinity").len()
}

pub(super) fn write_date(slot: &mut Slot, days: i32) -> usize {
    match days {
        i32::MIN | i32::MAX => write_infinity(slot, days.into()),
        _ => write_day(slot, days.into(), |_| ()),
    }
}

pub(super) fn write_timestamp(slot: &mut Slot, micros: i64, zone: Zone) -> usize {
    if matches!(micros, i64::MIN | i64::MAX) {
        return write_infinity(slot, micros);
    }
    write_day(
        slot,
        micros.div_euclid(DAY),
        #[inline(always)]
        |pen| put_time(pen, micros, zone),
    )
}

#[inline(always)]
fn put_time(pen: &mut Pen<'_>, micros: i64, zone: Zone) {
    put_clock(pen.put(b" "), micros.rem_euclid(DAY).cast_unsigned());
    if zone == Zone::Utc {
        pen.put(b"+00");
    }
}

/// A time of day, and for a `timetz` how many seconds its zone is behind UTC.
pub(super) fn write_time(
    slot: &mut Slot,
    micros: i64,
    west: Option<i32>,
) -> Result<usize, Malformed> {
    let offset = west.map_or(0, i32::unsigned_abs);
    if !(0..=DAY).contains(&micros) || offset >= 100 * 3600 {
        return Err(Malformed("a time is out of range"));
    }
    let mut pen = Pen::new(slot);
    put_clock(&mut pen, micros.cast_unsigned());
    if let Some(west) = west {
        pen.put(if west > 0 { b"-" } else { b"+" }).put(&two(offset / 3600));
        if !offset.is_multiple_of(3600) {
            pen.put(b":").put(&two(offset / 60 % 60));
        }
        if !offset.is_multiple_of(60) {
            pen.put(b":").put(&two(offset % 60));
        }
    }
    Ok(pen.len())
}

/// Writes `HH:MM:SS` and any fraction, for a time below 100 hours.
#[inline(always)]
pub(super) fn put_clock(pen: &mut Pen<'_>, micros: u64) {
    let (seconds, fraction) = ((micros / SECOND as u64) as u32, (micros % SECOND as u64) as u32);
    pen.put(&two(seconds / 3600)).put(b":").put(&two(seconds / 60 % 60));
    pen.put(b":").put(&two(seconds % 60));
    if fraction != 0 {
        let digits = eight(fraction * 100);
        let zeros = (u64::from_le_bytes(digits) ^ u64::from_le_bytes([b'0'; 8])).leading_zeros();
        pen.put(b".").put_first(8 - zeros as usize / 8, &digits);
    }
}
