//! `COLUMN OP VALUE` and `COLUMN IS [NOT] NULL`.

use std::str::FromStr;

/// A comparison of a column with a constant, which no null meets; or a test for null.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The column's [name](crate::Column::name).
    pub column: String,
    /// How the column must compare with the value.
    pub operator: Operator,
    /// Text that is read as the column's type, as a quoted literal is in SQL. The operators that
    /// are about nulls have no use for it.
    pub value: String,
}

/// What a condition asks of its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    /// `<>` or `!=`
    NotEqual,
    /// `IS NULL`
    IsNull,
    /// `IS NOT NULL`
    IsNotNull,
    /// Any comparison with `NULL`, as in `a = NULL`. No row meets it.
    ComparedWithNull,
}

/// Why some text is not a [`Condition`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConditionError {
    /// The column or the operator is missing, or the operator is not one of ours.
    #[error("expected COLUMN OP VALUE, where OP is =, <>, <, <=, > or >=, or COLUMN IS [NOT] NULL")]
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
    /// The value reads like an SQL expression, such as `E'a'`, `date '2024-01-31'` or `lower('A')`.
    #[error(
        "a value is a plain constant, as 'abc'; to mean this very text, put it in single quotes"
    )]
    Expression,
}

/// Refuses an unquoted value that would quietly match other rows than were meant.
fn check_bare(value: &str) -> Result<(), ConditionError> {
    let is_quote = |character| matches!(character, '"' | '“' | '”' | '„' | '‘' | '’');
    if value.strip_prefix(is_quote).is_some_and(|rest| rest.ends_with(is_quote)) {
        return Err(ConditionError::OtherQuotes);
    }
    if has_second_condition(value) {
        return Err(ConditionError::Several);
    }
    let ends_in_literal =
        value.matches('\'').count() > 1 && value.trim_end_matches(')').ends_with('\'');
    let casts_null = value.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("null::"));
    if ends_in_literal || casts_null { Err(ConditionError::Expression) } else { Ok(()) }
}

fn has_second_condition(value: &str) -> bool {
    let joins = |word: &&str| word.eq_ignore_ascii_case("and") || word.eq_ignore_ascii_case("or");
    let joined = value.split_whitespace().skip(1).skip_while(|word| !joins(word));
    let joined = Vec::from_iter(joined).join(" ").to_ascii_lowercase() + " ";
    let tests = [" null ", " is true ", " is false ", " is not ", " in (", " in(", " between "];
    joined.contains(is_symbol) || tests.iter().any(|test| joined.contains(test))
}

/// `text` without its last word, if that is `word` in either case.
fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (rest, last) = text.trim_end().rsplit_once(char::is_whitespace)?;
    last.eq_ignore_ascii_case(word).then_some(rest)
}

fn parse_null_test(text: &str) -> Option<Condition> {
    let rest = strip_word(text, "null")?;
    let negated = strip_word(rest, "not");
    let operator = if negated.is_some() { Operator::IsNotNull } else { Operator::IsNull };
    let column = strip_word(negated.unwrap_or(rest), "is")?.trim();
    (!column.is_empty()).then(|| Condition {
        column: column.into(),
        operator,
        value: String::new(),
    })
}

fn is_symbol(character: char) -> bool {
    matches!(character, '<' | '=' | '>')
}

/// Reads `COLUMN OP VALUE` or `COLUMN IS [NOT] NULL`. Spaces around the parts are dropped. The
/// value may be in single quotes, as in SQL, which keep its spaces and make `'null'` text.
impl FromStr for Condition {
    type Err = ConditionError;

    fn from_str(text: &str) -> Result<Self, ConditionError> {
        let Some(symbol) = text.find(is_symbol) else {
            return parse_null_test(text).ok_or(ConditionError::Operator);
        };
        let (column, rest) = text.split_at(symbol - usize::from(text[..symbol].ends_with('!')));
        let value = rest.trim_start_matches('!').trim_start_matches(is_symbol);
        let mut operator = match &rest[..rest.len() - value.len()] {
            _ if column.trim().is_empty() => return Err(ConditionError::Operator),
            "<>" | "!=" => Operator::NotEqual,
            "<" => Operator::Less,
            "<=" => Operator::LessOrEqual,
            "=" => Operator::Equal,
            ">=" => Operator::GreaterOrEqual,
            ">" => Operator::Greater,
            _ => return Err(ConditionError::Operator),
        };
        let value = match (value.trim(), value.trim().strip_prefix('\'')) {
            ("", _) => return Err(ConditionError::NoValue),
            (bare, None) if bare.eq_ignore_ascii_case("null") => {
                operator = Operator::ComparedWithNull;
                String::new()
            }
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
