//! A type together with what a database's catalogs and version add to it.

use std::sync::Arc;

use heapam::Column;
use rustc_hash::FxHashMap;

use super::array::{self, Element};
use super::numeric::Numeric;
use super::pen::{Pen, Unwritten, reserve};
use super::print::print_with;
use super::{Type, interval, network, until_nul, without_padding};
use crate::format::{Malformed, Version, u32_at};

/// A [`Type`] with all that it takes to print its values: an enum's labels, or an array's element
/// type. [`Database::resolve`](crate::Database::resolve) gives a column's. Cheap to clone.
#[derive(Clone, Debug)]
pub struct ResolvedType {
    ty: Type,
    detail: Detail,
}

#[derive(Clone, Debug)]
enum Detail {
    None,
    Labels(Arc<Labels>),
    Element(Arc<Element>),
    /// A `"char"` of a version that prints any byte as it is.
    RawChar,
    /// An `interval` of a version that has no infinite ones.
    FiniteInterval,
}

/// The text for each oid that a value may hold, and its place in their order.
#[derive(Debug)]
pub(crate) struct Labels(FxHashMap<u32, (i64, Vec<u8>)>);

/// From oids and their text, in order.
impl FromIterator<(u32, Vec<u8>)> for Labels {
    fn from_iter<I: IntoIterator<Item = (u32, Vec<u8>)>>(labels: I) -> Self {
        Self(labels.into_iter().zip(0..).map(|((oid, text), rank)| (oid, (rank, text))).collect())
    }
}

const NO_LABEL: Malformed = Malformed("an enum's value has no label");

impl ResolvedType {
    pub(crate) fn plain(ty: Type, version: &Version) -> Self {
        let detail = match ty {
            Type::Char if !version.escapes_chars() => Detail::RawChar,
            Type::Interval if !version.has_infinite_intervals() => Detail::FiniteInterval,
            _ => Detail::None,
        };
        Self { ty, detail }
    }

    pub(crate) fn labelled(ty: Type, labels: Arc<Labels>) -> Self {
        Self { ty, detail: Detail::Labels(labels) }
    }

    pub(crate) fn array(ty: Self, storage: Column) -> Self {
        Self { ty: Type::Array, detail: Detail::Element(Element { ty, storage }.into()) }
    }

    /// The type without its details.
    #[inline(always)]
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// Whether [`Type`] alone prints it.
    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.detail, Detail::None)
    }

    /// Appends PostgreSQL's text for a value, given its bytes without header or compression.
    pub fn print(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
        print_with(out, |room| self.write(bytes, room))
    }

    /// Writes that text at the start of `room`, and returns its length.
    #[inline(always)]
    pub(crate) fn write(&self, bytes: &[u8], room: &mut [u8]) -> Result<usize, Unwritten> {
        let text = match &self.detail {
            Detail::None => return self.ty.write(bytes, room),
            Detail::Element(element) => return array::write(element, bytes, room),
            Detail::FiniteInterval => return interval::write_finite(bytes, room),
            Detail::RawChar => until_nul(bytes),
            Detail::Labels(labels) => match labels.0.get(&u32_at(bytes, 0)?) {
                Some((_, text)) => text,
                // A function may have been dropped.
                None if self.ty == Type::RegProc => return Type::Oid.write(bytes, room),
                None => return Err(NO_LABEL.into()),
            },
        };
        Ok(Pen::new(reserve(room, text.len())?).put(text).len())
    }

    /// As [`Type::rank`], for enums too.
    #[inline(always)]
    pub(crate) fn rank(&self, bytes: &[u8]) -> Result<i64, Malformed> {
        match &self.detail {
            Detail::Labels(labels) => Ok(labels.0.get(&u32_at(bytes, 0)?).ok_or(NO_LABEL)?.0),
            _ => self.ty.rank(bytes),
        }
    }

    pub(super) fn rank_of_label(&self, label: &str) -> Option<i64> {
        let Detail::Labels(labels) = &self.detail else { return None };
        labels.0.values().find(|(_, text)| text == label.as_bytes()).map(|&(rank, _)| rank)
    }

    /// Appends bytes that sort as the value does, for a type that [has an
    /// order](Type::operator_families). No value's key begins another's, so the keys of several
    /// columns can be joined, and a key can be inverted to reverse its order.
    pub(crate) fn push_sort_key(&self, bytes: &[u8], key: &mut Vec<u8>) -> Result<(), Malformed> {
        match self.ty {
            Type::Numeric => Numeric::parse(bytes)?.push_sort_key(key),
            Type::Inet | Type::Cidr => key.extend(network::sort_key(bytes)?),
            Type::Text | Type::Bytea | Type::Uuid => push_terminated(bytes, key),
            Type::PaddedText => push_terminated(without_padding(bytes), key),
            Type::Name => push_terminated(until_nul(bytes), key),
            _ => key.extend((self.rank(bytes)? ^ i64::MIN).to_be_bytes()),
        }
        Ok(())
    }
}

/// Two zeros end the key, and a zero within it is followed by a one.
fn push_terminated(bytes: &[u8], key: &mut Vec<u8>) {
    for piece in bytes.split(|&byte| byte == 0) {
        key.extend(piece);
        key.extend([0, 1]);
    }
    *key.last_mut().expect("even no bytes are one piece") = 0;
}
