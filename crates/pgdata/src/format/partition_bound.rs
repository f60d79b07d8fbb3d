//! A partition's bound, from the text of its parse tree in `pg_class.relpartbound`.
//!
//! ```text
//! {PARTITIONBOUNDSPEC :strategy r :is_default false :modulus 0 :remainder 0 :listdatums <>
//!  :lowerdatums ({PARTITIONRANGEDATUM :kind 0 :value {CONST :consttype 23 ... :constlen 4 ...
//!  :constvalue 4 [ 5 0 0 0 0 0 0 0 ]}}) :upperdatums (...)}
//! ```
//!
//! The tree holds no strings, so its fields can be read in one pass that ignores the brackets.

use std::str::FromStr;

use heapam::Value;

use super::{Malformed, inline_bytes};

const DAMAGED: Malformed = Malformed("a partition's bound is damaged");

/// As much of a bound as decides a partition's place among its siblings.
#[derive(Debug, PartialEq, Eq)]
pub enum PartitionBound {
    /// `FROM (...)`, with a datum for each key.
    Range(Vec<Datum>),
    /// `IN (...)`.
    List(Vec<Datum>),
    /// `WITH (MODULUS m, REMAINDER r)`.
    Hash([u32; 2]),
    /// `DEFAULT`.
    Default,
}

/// One value of a bound.
#[derive(Debug, PartialEq, Eq)]
pub enum Datum {
    /// `MINVALUE`
    Least,
    /// A constant: the oid of its type, and its bytes without a header.
    Value(u32, Vec<u8>),
    /// `MAXVALUE` in a range, and `NULL` in a list.
    Greatest,
}

impl PartitionBound {
    /// Parses the tree's text.
    pub fn parse(tree: &[u8]) -> Result<Self, Malformed> {
        let tree = str::from_utf8(tree).map_err(|_| DAMAGED)?;
        let words = &mut tree.split([' ', '{', '}', '(', ')']).filter(|word| !word.is_empty());
        let (mut strategy, mut hash, mut datums) = (None, [0; 2], Vec::new());
        let (mut type_oid, mut width) = (0, 0_i16);
        while let Some(word) = words.next() {
            match word {
                ":strategy" => strategy = words.next(),
                ":is_default" if words.next() == Some("true") => return Ok(Self::Default),
                ":modulus" => hash[0] = number(words)?,
                ":remainder" => hash[1] = number(words)?,
                ":kind" => match number(words)? {
                    -1_i8 => datums.push(Datum::Least),
                    1 => datums.push(Datum::Greatest),
                    _ => {}
                },
                ":consttype" => type_oid = number(words)?,
                ":constlen" => width = number(words)?,
                ":constvalue" if words.next() == Some("<>") => datums.push(Datum::Greatest),
                ":constvalue" => datums.push(Datum::Value(type_oid, constant(words, width)?)),
                ":upperdatums" => break,
                _ => {}
            }
        }
        match strategy {
            Some("r") => Ok(Self::Range(datums)),
            Some("l") => Ok(Self::List(datums)),
            Some("h") => Ok(Self::Hash(hash)),
            _ => Err(DAMAGED),
        }
    }
}

fn number<'a, T: FromStr>(words: &mut impl Iterator<Item = &'a str>) -> Result<T, Malformed> {
    words.next().and_then(|word| word.parse().ok()).ok_or(DAMAGED)
}

/// Reads `[ 1 2 3 ]`. Bytes above 127 are negative where C's `char` is signed.
fn constant<'a>(
    words: &mut impl Iterator<Item = &'a str>,
    width: i16,
) -> Result<Vec<u8>, Malformed> {
    let numbers = words.skip(1).take_while(|&word| word != "]");
    let bytes = numbers.map(|word| word.parse::<i16>().map(|byte| byte as u8));
    let bytes: Vec<u8> = bytes.collect::<Result<_, _>>().map_err(|_| DAMAGED)?;
    match usize::try_from(width) {
        Ok(width) => Ok(bytes.get(..width).ok_or(DAMAGED)?.into()),
        Err(_) => Ok(inline_bytes(Value::parse_variable(&bytes).ok_or(DAMAGED)?.0)?.into()),
    }
}
