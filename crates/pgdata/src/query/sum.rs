//! `sum(column)`, with PostgreSQL's result for each type.

use std::ops::Add;

use crate::error::Fault;
use crate::format::bytes_at;
use crate::value::float::{self, Float};
use crate::value::numeric::{Numeric, NumericSum};
use crate::{Error, Type};

/// A running sum. Only the field for the column's type is used.
pub(super) struct Sum {
    ty: Type,
    /// Whether any value was not null.
    any: bool,
    integer: i128,
    single: f32,
    double: f64,
    numeric: NumericSum,
}

impl Sum {
    /// The sum of no values, if values of this type can be added.
    pub(super) fn new(ty: Type) -> Option<Self> {
        use Type::{Float4, Float8, Int2, Int4, Int8, Numeric};
        // Floats start from negative zero, the one value that changes no sum.
        let (single, double, numeric) = (-0.0, -0.0, NumericSum::default());
        matches!(ty, Int2 | Int4 | Int8 | Float4 | Float8 | Numeric).then_some(Self {
            ty,
            any: false,
            integer: 0,
            single,
            double,
            numeric,
        })
    }

    #[inline(always)]
    pub(super) fn add(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.any = true;
        match self.ty {
            Type::Float4 => add_float(&mut self.single, f32::from_le_bytes(bytes_at(bytes, 0)?))?,
            Type::Float8 => add_float(&mut self.double, f64::from_le_bytes(bytes_at(bytes, 0)?))?,
            Type::Numeric => self.numeric.add(Numeric::parse(bytes)?),
            ty => self.integer += i128::from(ty.rank(bytes)?),
        }
        Ok(())
    }

    /// Adds the total of some integers, of which `any` says whether there were any.
    #[inline]
    pub(super) fn add_integers(&mut self, total: i128, any: bool) {
        self.integer += total;
        self.any |= any;
    }

    /// Appends the sum's text, which is empty for null.
    pub(super) fn push(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        match self.ty {
            _ if !self.any => {}
            Type::Float4 => float::push(out, self.single),
            Type::Float8 => float::push(out, self.double),
            Type::Numeric => {
                let stored = self.numeric.finish().ok_or(Error::Overflow)?;
                Numeric::parse(&stored).expect("a sum is well formed").push(out);
            }
            _ => out.extend_from_slice(self.integer.to_string().as_bytes()),
        }
        Ok(())
    }
}

#[inline]
fn add_float<F: Float + Add<Output = F>>(sum: &mut F, value: F) -> Result<(), Fault> {
    let infinite = |value: F| value.into().is_infinite();
    let next = *sum + value;
    if infinite(next) && !infinite(*sum) && !infinite(value) {
        return Err(Error::Overflow.into());
    }
    *sum = next;
    Ok(())
}
