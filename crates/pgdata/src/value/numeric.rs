//! `numeric`: its text, its order and its sum.
//!
//! A number is a sign, digits in base 10,000, the power of the first digit (its weight), and how
//! many decimals to show (its scale). A header of one or two 16-bit words holds all but the digits.

use std::cmp::Ordering;

use super::digits::{four, put_tiny};
use super::pen::Pen;
use crate::format::{Malformed, bytes_at};

const BASE: i64 = 10_000;
const NEGATIVE: u16 = 0x4000;
const SHORT: u16 = 0x8000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;
const MAX_SCALE: u16 = 0x3FFF;

/// In ascending order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    NegativeInfinity,
    Negative,
    Zero,
    Positive,
    Infinity,
    NotANumber,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Numeric<'a> {
    class: Class,
    weight: i32,
    scale: u16,
    /// Each is below the base, and neither the first nor the last is zero.
    digits: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    #[inline(always)]
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        const DAMAGED: Malformed = Malformed("a numeric value is damaged");
        let special = |class| Ok(Self { class, weight: 0, scale: 0, digits: &[] });
        let (negative, scale, weight, digits) = match u16::from_le_bytes(bytes_at(bytes, 0)?) {
            NAN => return special(Class::NotANumber),
            INFINITY => return special(Class::Infinity),
            NEGATIVE_INFINITY => return special(Class::NegativeInfinity),
            header @ ..SHORT => {
                let weight = i16::from_le_bytes(bytes_at(bytes, 2)?);
                (header & NEGATIVE != 0, header & MAX_SCALE, weight, &bytes[4..])
            }
            // After the format's two bits: a sign, six bits of scale and seven of signed weight.
            header @ SHORT..NAN => {
                (header & 0x2000 != 0, header >> 7 & 0x3F, (header << 9) as i16 >> 9, &bytes[2..])
            }
            _ => return Err(DAMAGED),
        };
        let (digits, []) = digits.as_chunks() else { return Err(DAMAGED) };
        let padded = digits.first() == Some(&[0; 2]) || digits.last() == Some(&[0; 2]);
        if padded || digits.iter().any(|&digit| i64::from(u16::from_le_bytes(digit)) >= BASE) {
            return Err(DAMAGED);
        }
        let class = match (digits.is_empty(), negative) {
            (true, _) => Class::Zero,
            (_, true) => Class::Negative,
            (_, false) => Class::Positive,
        };
        Ok(Self { class, weight: weight.into(), scale, digits })
    }

    fn digits(&self) -> impl Iterator<Item = u16> {
        self.digits.iter().map(|&digit| u16::from_le_bytes(digit))
    }

    /// The digit that multiplies the base to this power.
    #[inline(always)]
    fn digit(&self, power: i32) -> u32 {
        let digit = usize::try_from(self.weight - power).ok().and_then(|at| self.digits.get(at));
        digit.map_or(0, |&digit| u16::from_le_bytes(digit).into())
    }

    /// Enough for [`write`](Self::write).
    #[inline(always)]
    pub(super) fn room(&self) -> usize {
        4 * self.weight.max(0) as usize + usize::from(self.scale) + 16
    }

    #[inline(always)]
    pub(super) fn write(&self, room: &mut [u8]) -> usize {
        let mut pen = Pen::new(room);
        let first = match self.class {
            Class::NotANumber => return pen.put(b"NaN").len(),
            Class::Infinity => return pen.put(b"Infinity").len(),
            Class::NegativeInfinity => return pen.put(b"-Infinity").len(),
            Class::Zero => 0,
            Class::Negative | Class::Positive => self.weight.max(0),
        };
        pen.put_first((self.class == Class::Negative).into(), b"-");
        put_tiny(&mut pen, self.digit(first));
        for power in (0..first).rev() {
            pen.put(&four(self.digit(power)));
        }
        let (mut decimals, mut power) = (usize::from(self.scale), 0);
        pen.put_first((decimals > 0).into(), b".");
        while decimals > 0 {
            power -= 1;
            pen.put_first(decimals.min(4), &four(self.digit(power)));
            decimals = decimals.saturating_sub(4);
        }
        pen.len()
    }

    /// Appends bytes that sort as [`compare`](Self::compare) does.
    pub(super) fn push_sort_key(&self, key: &mut Vec<u8>) {
        key.push(self.class as u8);
        let flip = match self.class {
            Class::Positive => 0,
            Class::Negative => u16::MAX,
            _ => return,
        };
        // Each digit is raised by one, so that a zero can end them.
        let weight = self.weight as u16 ^ 0x8000;
        let words = [weight].into_iter().chain(self.digits().map(|digit| digit + 1)).chain([0]);
        key.extend(words.flat_map(|word| (word ^ flip).to_be_bytes()));
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let magnitude =
            || self.weight.cmp(&other.weight).then_with(|| self.digits().cmp(other.digits()));
        self.class.cmp(&other.class).then_with(|| match self.class {
            Class::Positive => magnitude(),
            Class::Negative => magnitude().reverse(),
            _ => Ordering::Equal,
        })
    }
}

/// The stored form of a number whose digits, least first, begin at the power `lowest`.
fn encode(sign: u16, scale: u16, lowest: i32, digits: &[i64]) -> Option<Vec<u8>> {
    let end = digits.iter().rposition(|&digit| digit != 0).map_or(0, |last| last + 1);
    let start = digits.iter().position(|&digit| digit != 0).unwrap_or(0);
    let weight = if end == 0 { 0 } else { i16::try_from(lowest + end as i32 - 1).ok()? };
    let digits = digits[start..end].iter().rev().map(|&digit| digit as u16);
    Some(
        [sign | scale, weight as u16]
            .into_iter()
            .chain(digits)
            .flat_map(u16::to_le_bytes)
            .collect(),
    )
}

/// The stored form of a literal such as `-1.5`, `2e10`, `NaN` or `Infinity`.
pub(super) fn parse_literal(text: &str) -> Option<Vec<u8>> {
    let text = text.to_ascii_lowercase();
    let sign = if text.starts_with('-') { NEGATIVE } else { 0 };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(&text);
    match (unsigned, sign) {
        _ if text == "nan" => return Some(NAN.to_le_bytes().into()),
        ("inf" | "infinity", 0) => return Some(INFINITY.to_le_bytes().into()),
        ("inf" | "infinity", _) => return Some(NEGATIVE_INFINITY.to_le_bytes().into()),
        _ => {}
    }
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - i32::try_from(fraction.len()).ok()?;
    let mut decimals = vec![0; exponent.rem_euclid(4) as usize];
    for character in whole.chars().chain(fraction.chars()).rev() {
        decimals.push(i64::from(character.to_digit(10)?));
    }
    let digit = |four: &[i64]| four.iter().rev().fold(0, |sum, decimal| sum * 10 + decimal);
    let digits: Vec<i64> = decimals.chunks(4).map(digit).collect();
    encode(sign, 0, exponent.div_euclid(4), &digits).filter(|_| whole.len() + fraction.len() > 0)
}

/// An exact sum. Carries wait until the end: a column of digits has room for 9 x 10^14 rows.
#[derive(Default)]
pub(crate) struct NumericSum {
    /// The signed sum of the digits at each power, from `lowest` up.
    columns: Vec<i64>,
    lowest: i32,
    scale: u16,
    /// The header of the sum, once it is not finite.
    special: Option<u16>,
}

impl NumericSum {
    pub(crate) fn add(&mut self, value: Numeric<'_>) {
        let sign = match value.class {
            Class::NotANumber => return self.add_special(NAN),
            Class::Infinity => return self.add_special(INFINITY),
            Class::NegativeInfinity => return self.add_special(NEGATIVE_INFINITY),
            Class::Negative => -1,
            Class::Zero | Class::Positive => 1,
        };
        self.scale = self.scale.max(value.scale);
        let columns = self.columns_for(value.weight + 1, value.digits.len());
        for (column, digit) in columns.iter_mut().rev().zip(value.digits()) {
            *column += sign * i64::from(digit);
        }
    }

    /// Adds all that `other` has added.
    pub(crate) fn absorb(&mut self, other: &Self) {
        other.special.into_iter().for_each(|header| self.add_special(header));
        self.scale = self.scale.max(other.scale);
        let count = other.columns.len();
        let columns = self.columns_for(other.lowest + count as i32, count);
        columns.iter_mut().zip(&other.columns).for_each(|(ours, theirs)| *ours += theirs);
    }

    fn add_special(&mut self, header: u16) {
        let agrees = self.special.is_none_or(|special| special == header);
        self.special = Some(if agrees { header } else { NAN });
    }

    /// The `count` columns below the power `end`, which are added if need be.
    #[inline(always)]
    fn columns_for(&mut self, end: i32, count: usize) -> &mut [i64] {
        let lowest = end - count as i32;
        if lowest < self.lowest {
            self.columns.splice(..0, (lowest..self.lowest).map(|_| 0));
            self.lowest = lowest;
        }
        let end = (end - self.lowest) as usize;
        if self.columns.len() < end {
            self.columns.resize(end, 0);
        }
        &mut self.columns[end - count..end]
    }

    /// The stored form of the sum, unless it is too large to have one.
    pub(crate) fn finish(&self) -> Option<Vec<u8>> {
        if let Some(header) = self.special {
            return Some(header.to_le_bytes().into());
        }
        let (sign, digits) = match self.carry(1) {
            Some(digits) => (0, digits),
            None => (NEGATIVE, self.carry(-1)?),
        };
        encode(sign, self.scale, self.lowest, &digits)
    }

    /// The digits of the sum times `sign`, unless that is negative.
    fn carry(&self, sign: i64) -> Option<Vec<i64>> {
        let mut carry = 0;
        let digits = self.columns.iter().chain(&[0; 5]).map(|column| {
            let total = sign * column + carry;
            carry = total.div_euclid(BASE);
            total.rem_euclid(BASE)
        });
        let digits = digits.collect();
        (carry == 0).then_some(digits)
    }
}
