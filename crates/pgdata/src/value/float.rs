//! `float4` and `float8`: their text, and their order.

use std::fmt::LowerExp;
use std::str::FromStr;

use super::digits::{put_small, write_integer};
use super::pen::{Pen, Slot};

/// What differs between `f32` and `f64`.
pub(super) trait Float:
    Copy + PartialOrd + LowerExp + FromStr + Into<f64> + zmij::Float
{
    /// Magnitudes from the first up to the second print without an exponent.
    const PLAIN: (Self, Self);
    const MANTISSA_BITS: u32;
    fn magnitude(self) -> Self;
}

impl Float for f32 {
    const PLAIN: (Self, Self) = (1e-4, 1e6);
    const MANTISSA_BITS: u32 = Self::MANTISSA_DIGITS;
    fn magnitude(self) -> Self {
        self.abs()
    }
}

impl Float for f64 {
    const PLAIN: (Self, Self) = (1e-4, 1e15);
    const MANTISSA_BITS: u32 = Self::MANTISSA_DIGITS;
    fn magnitude(self) -> Self {
        self.abs()
    }
}

/// Writes the shortest decimal that is nearer to `value` than to any other float.
pub(super) fn write<F: Float>(slot: &mut Slot, value: F) -> usize {
    let (wide, magnitude): (f64, F) = (value.into(), value.magnitude());
    let mut pen = Pen::new(slot);
    if wide.is_nan() {
        return pen.put(b"NaN").len();
    }
    pen.put_first(wide.is_sign_negative().into(), b"-");
    if wide.is_infinite() {
        return pen.put(b"Infinity").len();
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(magnitude);
    let is_plain = (F::PLAIN.0..F::PLAIN.1).contains(&magnitude) || wide == 0.0;
    match shortest.as_bytes() {
        [whole @ .., b'.', b'0'] if is_plain => pen.put_short(whole).len(),
        plain if is_plain => pen.put_short(plain).len(),
        // An exponent has at least two digits.
        [digits @ .., b'e', b'-', power] => pen.put_short(digits).put(b"e-0").put(&[*power]).len(),
        tiny @ ([.., b'-', _, _] | [.., b'-', _, _, _]) => pen.put_short(tiny).len(),
        _ => write_scientific(pen, magnitude, shortest),
    }
}

#[inline(never)]
fn write_scientific<F: Float>(mut pen: Pen<'_>, magnitude: F, shortest: &str) -> usize {
    // The usual shortest decimal can lie exactly half way to the next float, as 1e23 does.
    // PostgreSQL never prints such a one, and takes more digits instead.
    let mut decimal = Decimal::parse(shortest);
    let mut precision = decimal.digits.ilog10() as usize;
    while decimal.is_half_way::<F>(magnitude.into()) {
        precision += 1;
        decimal = Decimal::parse(&format!("{magnitude:.precision$e}"));
    }
    decimal.put_scientific(&mut pen);
    pen.len()
}

/// `digits` times ten to the power `exponent`. The digits do not end in zero.
struct Decimal {
    digits: u64,
    exponent: i32,
}

impl Decimal {
    /// Takes apart a float formatter's text for a number above zero.
    fn parse(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut exponent = exponent.parse::<i32>().expect("an exponent") - fraction.len() as i32;
        let characters = whole.bytes().chain(fraction.bytes());
        let mut digits = characters.fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
        while digits % 10 == 0 {
            digits /= 10;
            exponent += 1;
        }
        Self { digits, exponent }
    }

    /// Whether this decimal, which is near `value`, is an odd multiple of half the gap between
    /// floats there. Only whole numbers can be, at the lengths that formatters choose.
    fn is_half_way<F: Float>(&self, value: f64) -> bool {
        let half_gap_log2 = (value.to_bits() >> 52) as i32 - 1023 - F::MANTISSA_BITS as i32;
        self.exponent >= 0 && self.digits.trailing_zeros() as i32 + self.exponent == half_gap_log2
    }

    fn put_scientific(&self, pen: &mut Pen<'_>) {
        let mut digits = [0; size_of::<Slot>()];
        let len = write_integer(&mut digits, self.digits.cast_signed());
        pen.put(&digits[..1]).put_first((len > 1).into(), b".").put(&digits[1..len]);
        let exponent = self.exponent + len as i32 - 1;
        let size = exponent.unsigned_abs();
        pen.put(if exponent < 0 { b"e-" } else { b"e+" }).put_first((size < 10).into(), b"0");
        put_small(pen, size);
    }
}

/// An integer that sorts as PostgreSQL sorts floats: the zeros are equal, and NaN is the greatest.
#[inline]
pub(super) fn rank(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    match value {
        _ if value.is_nan() => i64::MAX,
        ..0.0 => -magnitude,
        _ => magnitude,
    }
}

/// Reads a float, refusing one that is too large or too small for its type.
pub(super) fn parse<F: Float>(text: &str) -> Option<f64> {
    let value: f64 = text.parse::<F>().ok()?.into();
    let mantissa = text.split(['e', 'E']).next()?;
    let nonzero = mantissa.contains(|character| matches!(character, '1'..='9'));
    (!nonzero || (value.is_finite() && value != 0.0)).then_some(value)
}
