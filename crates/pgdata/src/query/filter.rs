//! A query's conditions, checked against their columns and with their values in stored form.

use super::{Condition, Operator};
use crate::catalog::Catalog;
use crate::error::Refusals;
use crate::format::Malformed;
use crate::value::Bounds;
use crate::{Column, Error, Object, Refusal, ResolvedType, Table, Type};

/// What one column of a row must meet.
#[derive(Clone)]
pub(super) struct Filter<'t> {
    pub(super) column: &'t Column,
    pub(super) rule: Rule,
}

#[derive(Clone)]
pub(super) enum Rule {
    Null,
    NotNull,
    Within(ResolvedType, Bounds),
    /// Neither null nor within.
    Outside(ResolvedType, Bounds),
    Never,
}

impl Rule {
    /// Whether it looks at a value's bytes, and not only at whether it is null.
    pub(super) fn reads_bytes(&self) -> bool {
        matches!(self, Self::Within(..) | Self::Outside(..))
    }

    /// Whether the values that meet it are all equal.
    pub(super) fn fixes_value(&self) -> bool {
        matches!(self, Self::Null) || matches!(self, Self::Within(_, bounds) if bounds.is_point())
    }

    /// `None` is null.
    #[inline]
    pub(super) fn accepts(&self, value: Option<&[u8]>) -> Result<bool, Malformed> {
        Ok(match (self, value) {
            (Self::Within(ty, bounds), Some(bytes)) => bounds.contains(ty, bytes)?,
            (Self::Outside(ty, bounds), Some(bytes)) => !bounds.contains(ty, bytes)?,
            (Self::Null, None) | (Self::NotNull, Some(_)) => true,
            _ => false,
        })
    }
}

/// The filters for `conditions`, with all the bounds on each column joined into one.
pub(super) fn filters<'t>(
    catalog: &mut Catalog,
    table: &'t Table,
    conditions: &[Condition],
    refusals: &mut Refusals,
) -> Result<Vec<Filter<'t>>, Error> {
    let mut filters: Vec<Filter<'t>> = Vec::new();
    for condition in conditions {
        let Some(column) = refusals.keep(table.column(&condition.column))? else { continue };
        let Some(mut rule) = refusals.keep(rule(catalog, column, condition))? else { continue };
        if let Rule::Within(ty, bounds) = &mut rule {
            filters.retain(|earlier| match &earlier.rule {
                Rule::Within(_, others) if earlier.column.name == column.name => {
                    *bounds = bounds.clone().intersect(others.clone(), ty.ty());
                    false
                }
                _ => true,
            });
        }
        if let Rule::Within(_, Bounds::Empty) = rule {
            rule = Rule::Never;
        }
        filters.push(Filter { column, rule });
    }
    Ok(filters)
}

fn rule(catalog: &mut Catalog, column: &Column, condition: &Condition) -> Result<Rule, Error> {
    let Condition { operator, value, .. } = condition;
    column.check_stored()?;
    match operator {
        Operator::ComparedWithNull => return Ok(Rule::Never),
        Operator::IsNull | Operator::IsNotNull if column.is_composite() => {
            return Err(column.refusal_for_type("which is null or not by its fields"));
        }
        Operator::IsNull => return Ok(Rule::Null),
        Operator::IsNotNull => return Ok(Rule::NotNull),
        _ => {}
    }
    let ty = column.value_type()?;
    let needs_order = !matches!(operator, Operator::Equal | Operator::NotEqual);
    if !ty.has_equality() {
        return Err(column.refusal_for_type("on which only IS NULL and IS NOT NULL can be used"));
    } else if needs_order && ty.operator_families().is_none() {
        return Err(column.refusal_for_type("which has no order; only = and <> can be used"));
    } else if ty.is_collated() {
        check_collation(catalog, column, needs_order)?;
    }
    if !can_be_stored(catalog, ty, value) {
        let reason = "is not in the UTF-8 encoding, so it can be compared only with ASCII text";
        return Err(Object::Column.unsupported(column.name(), reason));
    }
    let ty = column.resolve(catalog)?;
    let bounds = Bounds::new(&ty, *operator, value).map_err(|expected| Refusal::Value {
        column: column.name().into(),
        value: value.clone(),
        expected,
    })?;
    Ok(if *operator == Operator::NotEqual {
        Rule::Outside(ty, bounds)
    } else {
        Rule::Within(ty, bounds)
    })
}

/// Whether `literal` has the same bytes in the database's encoding, where they matter.
pub(super) fn can_be_stored(catalog: &Catalog, ty: Type, literal: &str) -> bool {
    let is_text = ty.is_collated() || ty == Type::Enum;
    !is_text || literal.is_ascii() || catalog.dialect().encoding.takes_utf8()
}

/// Refuses a condition on text unless comparing bytes gives PostgreSQL's answer.
pub(super) fn check_collation(
    catalog: &mut Catalog,
    column: &Column,
    needs_order: bool,
) -> Result<(), Error> {
    let collation = catalog.collation(column.collation)?;
    let name = &collation.name;
    let reason = if !collation.deterministic {
        format!("has the nondeterministic collation \"{name}\", under which we cannot compare")
    } else if needs_order && !catalog.sorts_bytewise(column.collation)? {
        format!(
            "has the collation \"{name}\", which does not sort as C does; only = and <> can be used"
        )
    } else {
        return Ok(());
    };
    Err(Object::Column.unsupported(column.name(), reason))
}
