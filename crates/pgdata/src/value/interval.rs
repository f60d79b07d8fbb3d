//! The text of an `interval` in the default style, as `1 year 2 mons -3 days +04:05:06.7`.
//!
//! An interval is microseconds, days and months, each with a sign of its own.

use super::calendar::SECOND;
use super::digits::write_integer;
use super::pen::{Pen, Slot, Unwritten, reserve};
use super::time::put_clock;
use crate::format::{Malformed, bytes_at};

/// The longest text has 69 bytes, and a piece may run past it.
const ROOM: usize = 96;
const HUNDRED_HOURS: u64 = 100 * 3600 * SECOND as u64;

fn parse(bytes: &[u8]) -> Result<(i64, i32, i32), Malformed> {
    let word = |at| bytes_at(bytes, at).map(i32::from_le_bytes);
    Ok((i64::from_le_bytes(bytes_at(bytes, 0)?), word(8)?, word(12)?))
}

pub(super) fn write(bytes: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
    let text: &[u8] = match parse(bytes)? {
        (i64::MAX, i32::MAX, i32::MAX) => b"infinity",
        (i64::MIN, i32::MIN, i32::MIN) => b"-infinity",
        _ => return write_finite(bytes, room),
    };
    Ok(Pen::new(reserve(room, ROOM)?).put(text).len())
}

/// As [`write`], for the versions in which no value stands for an infinity.
pub(super) fn write_finite(bytes: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
    let (micros, days, months) = parse(bytes)?;
    let mut pen = Pen::new(reserve(room, ROOM)?);
    // A positive part shows its sign only after a negative one.
    let mut after_negative = false;
    let mut start_part = |pen: &mut Pen<'_>, sign: i64| {
        pen.put_first((pen.len() > 0).into(), b" ");
        pen.put_first((sign < 0 || after_negative).into(), if sign < 0 { b"-" } else { b"+" });
        after_negative = sign < 0;
    };
    for (count, unit) in [(months / 12, " year"), (months % 12, " mon"), (days, " day")] {
        if count != 0 {
            start_part(&mut pen, count.into());
            put_number(&mut pen, count.unsigned_abs().into());
            pen.put(unit.as_bytes()).put_first((count != 1).into(), b"s");
        }
    }
    if micros != 0 || pen.len() == 0 {
        start_part(&mut pen, micros);
        let micros = micros.unsigned_abs();
        if micros >= HUNDRED_HOURS {
            put_number(&mut pen, (micros / HUNDRED_HOURS).cast_signed());
        }
        put_clock(&mut pen, micros % HUNDRED_HOURS);
    }
    Ok(pen.len())
}

fn put_number(pen: &mut Pen<'_>, number: i64) {
    let mut slot: Slot = [0; _];
    let len = write_integer(&mut slot, number);
    pen.put_first(len, &slot[..16]);
}
