//! The calendar of `date`, `timestamp` and `timestamptz`.
//!
//! A date counts days, and a timestamp microseconds, from 2000-01-01 in the Gregorian calendar.
//! The least and the greatest integer are the two infinities. The year before 1 is 1 BC.

pub(super) const SECOND: i64 = 1_000_000;
pub(super) const DAY: i64 = 86_400 * SECOND;
/// The calendar repeats every 400 years. Here years begin on 1 March, so that leap days end them.
const ERA_DAYS: i64 = 146_097;
const MARCH_2000: i64 = 60;
const MARCH_TO_JANUARY: u32 = 306;

/// Whether a timestamp is an instant, with a zone, or only a reading of a clock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zone {
    None,
    Utc,
}

/// The year (0 is 1 BC), and the days since the last 1 March.
#[inline(always)]
pub(super) fn year_and_day(days: i64) -> (i64, u32) {
    // Counting from before any day that can be stored or written keeps the divisions unsigned.
    const ERAS_BEFORE: i64 = 30_000;
    let quarter_days = 4 * (days - MARCH_2000 + ERAS_BEFORE * ERA_DAYS).cast_unsigned() + 3;
    let century = (quarter_days / ERA_DAYS as u64).cast_signed();
    let quarter_days = (quarter_days % ERA_DAYS as u64) as u32 | 3;
    let (year, day) = (quarter_days / 1461, quarter_days % 1461 / 4);
    let year = year + u32::from(day >= MARCH_TO_JANUARY);
    (2000 - 400 * ERAS_BEFORE + 100 * century + i64::from(year), day)
}

/// The month and its day, so many days after 1 March.
pub(super) const fn month_and_day(from_march: u32) -> (u32, u32) {
    let fifths = 5 * from_march + 2;
    ((fifths / 153 + 2) % 12 + 1, fifths % 153 / 5 + 1)
}

/// The number of a date, if it exists.
pub(super) fn days(year: i64, month: u32, day: u32) -> Option<i64> {
    let months = (year - 2000) * 12 + i64::from(month) - 3;
    let (years, months) = (months.div_euclid(12), months.rem_euclid(12));
    let leap_days = years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400);
    let days = MARCH_2000 + years * 365 + leap_days + (153 * months + 2) / 5 + i64::from(day) - 1;
    let (same_year, from_march) = year_and_day(days);
    (same_year == year && month_and_day(from_march) == (month, day)).then_some(days)
}
