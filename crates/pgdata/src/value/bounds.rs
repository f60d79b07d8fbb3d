//! The values of one column that a query's conditions allow.

use std::cmp::Ordering;
use std::num::IntErrorKind;
use std::ops::Bound;

use super::calendar::Zone;
use super::time_literal::{parse_date, parse_time, parse_timestamp};
use super::{NAME_SIZE, ResolvedType, Type, float, network, numeric};
use crate::Operator;
use crate::format::Malformed;

#[derive(Clone, Debug)]
pub(crate) enum Bounds {
    /// For types that have a rank. Both ends are included, and `low <= high`.
    Ranks {
        low: i64,
        high: i64,
    },
    /// For the others, with values in their stored form.
    Values {
        low: Bound<Vec<u8>>,
        high: Bound<Vec<u8>>,
    },
    Empty,
}

impl Bounds {
    /// The values for which `value OPERATOR literal` holds, where `<>` is taken for `=`.
    /// The error says how to write a literal.
    pub(crate) fn new(
        resolved: &ResolvedType,
        operator: Operator,
        literal: &str,
    ) -> Result<Self, &'static str> {
        let ty = resolved.ty();
        let ranks = |rank: Option<i64>| rank.map(|rank| Self::ranks(operator, rank.into()));
        let values = |value: Option<Vec<u8>>| value.map(|value| Self::values(operator, value));
        let word = literal.trim();
        const TIMESTAMP: &str = "a timestamp such as 2024-01-31 12:00:00.5+01";
        match ty {
            // PostgreSQL may read a leading zero as octal.
            Type::Oid
                if matches!(word.trim_start_matches('+').as_bytes(), [b'0', b'0'..=b'9', ..]) =>
            {
                Err("a whole number with no leading zero")
            }
            Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid => {
                let value = parse_integer(word).filter(|&value| ty != Type::Oid || value >= 0);
                value.map(|value| Self::ranks(operator, value)).ok_or("a whole number")
            }
            Type::Bool => ranks(parse_bool(word)).ok_or("true or false"),
            Type::Float4 => ranks(float::parse::<f32>(word).map(float::rank)).ok_or("a real"),
            Type::Float8 => ranks(float::parse::<f64>(word).map(float::rank)).ok_or("a double"),
            Type::Date => ranks(parse_date(word)).ok_or("a date such as 2024-01-31"),
            Type::Timestamp => ranks(parse_timestamp(word, Zone::None)).ok_or(TIMESTAMP),
            Type::TimestampTz => ranks(parse_timestamp(word, Zone::Utc)).ok_or(TIMESTAMP),
            Type::Char => {
                let byte = literal.bytes().next().unwrap_or(0);
                ranks((literal.len() <= 1).then_some(byte.into())).ok_or("one ASCII character")
            }
            Type::Numeric => values(numeric::parse_literal(word)).ok_or("a number"),
            Type::Text | Type::PaddedText => Ok(Self::values(operator, literal.into())),
            Type::Name => {
                let fits = literal.len() < NAME_SIZE.into();
                values(fits.then(|| literal.into())).ok_or("a name of up to 63 bytes")
            }
            Type::Bytea => values(parse_bytea(literal)).ok_or("bytes such as \\x00ff"),
            Type::Uuid => values(parse_uuid(word)).ok_or("a UUID"),
            Type::Xid => {
                // PostgreSQL may read a leading zero as octal.
                let id = word.parse::<u32>().ok().filter(|id| id.to_string() == word);
                ranks(id.map(i64::from)).ok_or("a transaction id")
            }
            Type::Time => ranks(parse_time(word)).ok_or("a time such as 12:00:00.5"),
            Type::Enum => ranks(resolved.rank_of_label(literal)).ok_or("one of the enum's labels"),
            Type::Inet | Type::Cidr => {
                values(network::parse_literal(word)).ok_or("an address such as 10.0.0.0/8 or ::1")
            }
            Type::Json
            | Type::Jsonb
            | Type::Array
            | Type::Interval
            | Type::TimeTz
            | Type::RegProc => {
                unreachable!("{ty:?} is not compared")
            }
        }
    }

    fn ranks(operator: Operator, rank: i128) -> Self {
        let (low, high) = match operator {
            Operator::Less => (i128::MIN, rank.saturating_sub(1)),
            Operator::LessOrEqual => (i128::MIN, rank),
            Operator::GreaterOrEqual => (rank, i128::MAX),
            Operator::Greater => (rank.saturating_add(1), i128::MAX),
            _ => (rank, rank),
        };
        match (low.max(i64::MIN.into()).try_into(), high.min(i64::MAX.into()).try_into()) {
            (Ok(low), Ok(high)) => Self::Ranks { low, high },
            _ => Self::Empty,
        }
    }

    fn values(operator: Operator, value: Vec<u8>) -> Self {
        let (low, high) = match operator {
            Operator::Less => (Bound::Unbounded, Bound::Excluded(value)),
            Operator::LessOrEqual => (Bound::Unbounded, Bound::Included(value)),
            Operator::GreaterOrEqual => (Bound::Included(value), Bound::Unbounded),
            Operator::Greater => (Bound::Excluded(value), Bound::Unbounded),
            _ => (Bound::Included(value.clone()), Bound::Included(value)),
        };
        Self::Values { low, high }
    }

    pub(crate) fn intersect(self, other: Self, ty: Type) -> Self {
        // Of two bounds on one side, the one that lets less through.
        let tighter = |first: Bound<Vec<u8>>, second, inward| match &first {
            Bound::Included(value) | Bound::Excluded(value)
                if within(ty, value, &second, inward).expect("literals are well formed") =>
            {
                first
            }
            _ => second,
        };
        match (self, other) {
            (Self::Ranks { low, high }, Self::Ranks { low: other_low, high: other_high }) => {
                let (low, high) = (low.max(other_low), high.min(other_high));
                if low <= high { Self::Ranks { low, high } } else { Self::Empty }
            }
            (Self::Values { low, high }, Self::Values { low: other_low, high: other_high }) => {
                Self::Values {
                    low: tighter(low, other_low, Ordering::Greater),
                    high: tighter(high, other_high, Ordering::Less),
                }
            }
            _ => Self::Empty,
        }
    }

    /// Whether all the values within are equal.
    pub(crate) fn is_point(&self) -> bool {
        match self {
            Self::Ranks { low, high } => low == high,
            Self::Values { low: Bound::Included(low), high: Bound::Included(high) } => low == high,
            _ => false,
        }
    }

    #[inline]
    pub(crate) fn contains(
        &self,
        resolved: &ResolvedType,
        value: &[u8],
    ) -> Result<bool, Malformed> {
        let ty = resolved.ty();
        Ok(match self {
            Self::Ranks { low, high } => (*low..=*high).contains(&resolved.rank(value)?),
            Self::Values { low, high } => {
                within(ty, value, low, Ordering::Greater)?
                    && within(ty, value, high, Ordering::Less)?
            }
            Self::Empty => false,
        })
    }
}

/// Whether `value` is on the `inward` side of `bound`.
fn within(
    ty: Type,
    value: &[u8],
    bound: &Bound<Vec<u8>>,
    inward: Ordering,
) -> Result<bool, Malformed> {
    Ok(match bound {
        Bound::Unbounded => true,
        Bound::Included(bound) => ty.compare(value, bound)? != inward.reverse(),
        Bound::Excluded(bound) => ty.compare(value, bound)? == inward,
    })
}

/// A number too large for any column still compares correctly with all of them.
fn parse_integer(text: &str) -> Option<i128> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    match text.parse::<i128>() {
        _ if !digits.bytes().all(|byte| byte.is_ascii_digit()) => None,
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Some(i128::MAX),
        Err(error) if *error.kind() == IntErrorKind::NegOverflow => Some(i128::MIN),
        parsed => parsed.ok(),
    }
}

fn parse_bool(text: &str) -> Option<i64> {
    match &*text.to_ascii_lowercase() {
        "t" | "true" | "y" | "yes" | "on" | "1" => Some(1),
        "f" | "false" | "n" | "no" | "off" | "0" => Some(0),
        _ => None,
    }
}

fn parse_hex(text: &str) -> Option<Vec<u8>> {
    // The decoder would let a leading `0x` pass.
    const_hex::decode(text).ok().filter(|bytes| 2 * bytes.len() == text.len())
}

fn parse_bytea(text: &str) -> Option<Vec<u8>> {
    match text.strip_prefix("\\x") {
        Some(hex) => parse_hex(hex),
        None => (text.is_ascii() && !text.contains('\\')).then(|| text.into()),
    }
}

fn parse_uuid(text: &str) -> Option<Vec<u8>> {
    let braced = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    parse_hex(&braced.unwrap_or(text).replace('-', "")).filter(|bytes| bytes.len() == 16)
}
