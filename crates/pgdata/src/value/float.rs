//! `float4` and `float8`: their text, and their order.

use std::fmt::LowerExp;
use std::io::Write;
use std::str::FromStr;

/// What differs between `f32` and `f64`.
pub(crate) trait Float:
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

/// Appends the shortest decimal that is nearer to `value` than to any other float.
pub(crate) fn push<F: Float>(out: &mut Vec<u8>, value: F) {
    let (wide, magnitude): (f64, F) = (value.into(), value.magnitude());
    if wide.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if wide.is_sign_negative() {
        out.push(b'-');
    }
    if wide.is_infinite() {
        return out.extend_from_slice(b"Infinity");
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(magnitude);
    if wide == 0.0 || (F::PLAIN.0..F::PLAIN.1).contains(&magnitude) {
        return out.extend_from_slice(shortest.strip_suffix(".0").unwrap_or(shortest).as_bytes());
    }
    // The usual shortest decimal can lie exactly half way to the next float, as 1e23 does.
    // PostgreSQL never prints such a one, and takes more digits instead.
    let mut decimal = Decimal::parse(shortest);
    let mut precision = decimal.digits.ilog10() as usize;
    while decimal.is_half_way::<F>(wide.abs()) {
        precision += 1;
        decimal = Decimal::parse(&format!("{magnitude:.precision$e}"));
    }
    decimal.push_scientific(out);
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

    fn push_scientific(&self, out: &mut Vec<u8>) {
        let start = out.len();
        super::digits::push_integer(out, self.digits as i64);
        let decimals = out.len() - start - 1;
        if decimals > 0 {
            out.insert(start + 1, b'.');
        }
        write!(out, "e{:+03}", self.exponent + decimals as i32).expect("a Vec takes any write");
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
