//! `COLUMN OP VALUE`.

use std::str::FromStr;

/// A comparison of a column with a constant. A null meets none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The column's name, as stored.
    pub column: String,
    /// How the column must compare with the value.
    pub operator: Operator,
    /// Text that is read as the column's type, as a quoted literal is in SQL.
    pub value: String,
}

/// The comparisons that a B-tree can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `=`
    Equal,
    /// `>=`
    GreaterOrEqual,
    /// `>`
    Greater,
}

/// Why some text is not a [`Condition`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConditionError {
    /// The column or the operator is missing, or the operator is not one of ours.
    #[error("expected COLUMN OP VALUE, where OP is =, <, <=, > or >=")]
    Operator,
    /// Nothing follows the operator.
    #[error("the value is missing; empty text is written ''")]
    NoValue,
    /// The value begins with a quote, but is not one quoted literal.
    #[error("a quoted value must end with its closing quote; a quote inside it is written ''")]
    Quotes,
    /// The value is in double or curly quotes, which may or may not be meant as part of it.
    #[error("a value is quoted with plain single quotes, as 'abc'; other quotes go inside those")]
    OtherQuotes,
    /// What follows the operator reads like a further condition.
    #[error("give each condition by itself, or put a value with AND or OR in single quotes")]
    Several,
}

/// Refuses an unquoted value that would quietly match other rows than were meant.
fn check_bare(value: &str) -> Result<(), ConditionError> {
    let is_quote = |character| matches!(character, '"' | '“' | '”' | '„' | '‘' | '’');
    if value.strip_prefix(is_quote).is_some_and(|rest| rest.ends_with(is_quote)) {
        return Err(ConditionError::OtherQuotes);
    }
    let joins = |word: &&str| word.eq_ignore_ascii_case("and") || word.eq_ignore_ascii_case("or");
    let mut joined = value.split_whitespace().skip(1).skip_while(|word| !joins(word));
    if joined.any(|word| word.contains(is_symbol)) { Err(ConditionError::Several) } else { Ok(()) }
}

fn is_symbol(character: char) -> bool {
    matches!(character, '<' | '=' | '>')
}

/// Reads `COLUMN OP VALUE`. Spaces around the three are dropped. The value may be in single
/// quotes, as in SQL, which keep its spaces.
impl FromStr for Condition {
    type Err = ConditionError;

    fn from_str(text: &str) -> Result<Self, ConditionError> {
        let (column, rest) = text.split_at(text.find(is_symbol).unwrap_or(0));
        let value = rest.trim_start_matches(is_symbol);
        let operator = match &rest[..rest.len() - value.len()] {
            _ if column.trim().is_empty() || column.ends_with('!') => {
                return Err(ConditionError::Operator);
            }
            "<" => Operator::Less,
            "<=" => Operator::LessOrEqual,
            "=" => Operator::Equal,
            ">=" => Operator::GreaterOrEqual,
            ">" => Operator::Greater,
            _ => return Err(ConditionError::Operator),
        };
        let value = match (value.trim(), value.trim().strip_prefix('\'')) {
            ("", _) => return Err(ConditionError::NoValue),
            (bare, None) => check_bare(bare).map(|()| bare.into())?,
            (_, Some(rest)) => match rest.strip_suffix('\'') {
                Some(quoted) if !quoted.replace("''", "").contains('\'') => {
                    quoted.replace("''", "'")
                }
                _ => return Err(ConditionError::Quotes),
            },
        };
        Ok(Self { column: column.trim().into(), operator, value })
    }
}
