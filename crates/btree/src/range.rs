//! Ranges of keys, and where in the index they start and end.

use std::cmp::Ordering;
use std::ops::{Bound, Range, RangeBounds};

use heapam::raw::PageError;
use heapam::{Direction, Error, Schema, Width};
use smallvec::SmallVec;

use crate::raw::Node;
use crate::tree::Tree;
use crate::{IndexTuple, Key, KeyColumn, Nulls, Order};

/// A search with a guess moves this far from it, towards the cut, before it halves what is left.
/// Random keys are seldom further than their sum from where an even spread would put them.
const GUESS_STRIDES: [u16; 4] = [1, 4, 10, 0];
pub(crate) const GUESS_REACH: u16 = GUESS_STRIDES[0] + GUESS_STRIDES[1] + GUESS_STRIDES[2];

/// The entries to scan: equalities on leading columns, then bounds on the next.
///
/// ```
/// use btree::KeyRange;
///
/// // shop = 7 AND day >= 100 AND day < 200
/// let range = KeyRange::all().equal(7).within(100..200);
/// // name >= 'M'
/// let range = KeyRange::all().within("M"..);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    equal: SmallVec<[Key; 2]>,
    lower: Bound<Key>,
    upper: Bound<Key>,
}

impl KeyRange {
    /// Every entry, those with nulls included.
    #[inline]
    pub fn all() -> KeyRange {
        KeyRange { equal: SmallVec::new(), lower: Bound::Unbounded, upper: Bound::Unbounded }
    }

    /// Requires the first column that has no equality yet to equal `key`.
    #[must_use]
    #[inline]
    pub fn equal(mut self, key: impl Into<Key>) -> KeyRange {
        self.equal.push(key.into());
        self
    }

    /// Bounds the column after the equalities. The range starts at the smaller value, on a
    /// descending column too. As in SQL, a null is within no bound.
    #[must_use]
    #[inline]
    pub fn within<K: Clone + Into<Key>>(self, values: impl RangeBounds<K>) -> KeyRange {
        let key = |bound: Bound<&K>| bound.cloned().map(K::into);
        KeyRange { lower: key(values.start_bound()), upper: key(values.end_bound()), ..self }
    }
}

/// A place between two entries: just before, or just after, all that start with some keys.
#[derive(Clone)]
struct Cut {
    /// The key that follows the range's equalities.
    last: Option<Key>,
    after_equals: bool,
}

/// One end of a [`Span`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Left,
    Right,
}

impl End {
    /// Where a scan in `direction` starts.
    pub fn behind(direction: Direction) -> End {
        if direction == Direction::Forward { End::Left } else { End::Right }
    }
}

/// A [`KeyRange`] as two cuts in the order of one index.
#[derive(Clone)]
pub(crate) struct Span {
    equal: SmallVec<[Key; 2]>,
    cuts: [Cut; 2],
}

impl Span {
    pub fn all() -> Span {
        let cut = |after_equals| Cut { last: None, after_equals };
        Span { equal: SmallVec::new(), cuts: [cut(false), cut(true)] }
    }

    pub fn new(range: KeyRange, keys: &[KeyColumn]) -> Result<Span, Error> {
        let KeyRange { equal, lower, upper } = range;
        for (index, key) in equal.iter().enumerate() {
            check(keys, index, key)?;
        }
        let mut bounded = None;
        for bound in [&lower, &upper] {
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                if *key == Key::Null {
                    return Err(Error::Invalid("NULL cannot be a bound".to_owned()));
                }
                bounded = Some(check(keys, equal.len(), key)?);
            }
        }
        let Some(column) = bounded else { return Ok(Span { equal, ..Span::all() }) };
        let (left, right) =
            if column.order == Order::Descending { (upper, lower) } else { (lower, upper) };
        let cut = |bound, end: End| {
            let is_right = end == End::Right;
            match bound {
                Bound::Included(key) => Cut { last: Some(key), after_equals: is_right },
                Bound::Excluded(key) => Cut { last: Some(key), after_equals: !is_right },
                Bound::Unbounded if (column.nulls == Nulls::Last) == is_right => {
                    Cut { last: Some(Key::Null), after_equals: !is_right }
                }
                Bound::Unbounded => Cut { last: None, after_equals: is_right },
            }
        };
        Ok(Span { equal, cuts: [cut(left, End::Left), cut(right, End::Right)] })
    }

    /// One end, ready to be compared with the tuples of `tree`.
    #[inline]
    pub fn edge<'a>(&'a self, end: End, Tree { keys, schema, .. }: &'a Tree) -> Edge<'a> {
        let cut = &self.cuts[end as usize];
        let leading_integer = match (self.equal.first().or(cut.last.as_ref()), keys[0].column.width)
        {
            (Some(&Key::Int(key)), Width::Fixed(width)) => Some((key, width.into())),
            _ => None,
        };
        Edge { equal: &self.equal, cut, leading_integer, keys, schema }
    }
}

fn check<'a>(keys: &'a [KeyColumn], index: usize, key: &Key) -> Result<&'a KeyColumn, Error> {
    let Some(column) = keys.get(index) else {
        return Err(Error::Invalid(format!("the range has more keys than the index's {index}")));
    };
    if *key != Key::Null && matches!(key, Key::Int(_)) != column.is_integer() {
        let compare = &column.compare;
        return Err(Error::Invalid(format!("key {index} compares as {compare:?}, unlike {key:?}")));
    }
    Ok(column)
}

/// How far along some slots a cut is expected to be, from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share(f32);

impl Share {
    /// The slot that lies so far along `slots`.
    #[inline(always)]
    pub fn of(self, slots: Range<u16>) -> u16 {
        slots.start + (self.0 * slots.len() as f32 + 0.5) as u16
    }
}

/// A cut, and what it takes to compare tuples with it.
#[derive(Clone, Copy)]
pub(crate) struct Edge<'a> {
    equal: &'a [Key],
    cut: &'a Cut,
    /// The cut's first key and its column's width, if that is an integer.
    leading_integer: Option<(i64, usize)>,
    keys: &'a [KeyColumn],
    schema: &'a Schema,
}

impl Edge<'_> {
    /// Whether `tuple` is to the left of the cut.
    #[inline(always)]
    pub fn is_after(&self, tuple: IndexTuple<'_>) -> Result<bool, PageError> {
        // A leading integer decides nearly every comparison.
        if let Some((key, width)) = self.leading_integer
            && let Some(stored) = tuple.first_key(width)
        {
            let stored = self.keys[0].integer(stored);
            if stored != key.into() {
                return Ok((stored < key.into()) == (self.keys[0].order == Order::Ascending));
            }
        }
        self.compare_each_key(tuple)
    }

    #[inline(never)]
    fn compare_each_key(&self, tuple: IndexTuple<'_>) -> Result<bool, PageError> {
        let wanted = self.equal.iter().chain(&self.cut.last);
        for ((key, column), stored) in wanted.zip(self.keys).zip(tuple.values(self.schema)) {
            match column.locate(stored?, key.probe()).map_err(PageError::Hook)? {
                Ordering::Equal => {}
                side => return Ok(side == Ordering::Less),
            }
        }
        Ok(self.cut.after_equals)
    }

    /// Whether the cut lies beyond `node`, to its right.
    #[inline]
    pub fn is_beyond(&self, node: Node<'_>) -> Result<bool, PageError> {
        node.high_key()?.map_or(Ok(node.is_removed()), |high_key| self.is_after(high_key))
    }

    /// Where the cut lies between two slots, if keys are integers that are evenly spread there.
    #[inline]
    pub fn share_between(
        &self,
        node: Node<'_>,
        first: u16,
        last: u16,
    ) -> Result<Option<Share>, PageError> {
        let Some((key, width)) = self.leading_integer.filter(|_| first < last) else {
            return Ok(None);
        };
        let stored = |slot| {
            Ok::<_, PageError>(
                node.tuple(slot)?.first_key(width).map(|bytes| self.keys[0].integer(bytes) as i64),
            )
        };
        // It is only a guess, so it may overflow.
        Ok(stored(first)?.zip(stored(last)?).filter(|(low, high)| low != high).map(
            |(low, high)| {
                Share(
                    (key.wrapping_sub(low) as f32 / high.wrapping_sub(low) as f32).clamp(0.0, 1.0),
                )
            },
        ))
    }

    /// The first of `slots` that is to the right of the cut, or their end. A right `guess` finds it
    /// in two comparisons, and a wrong one costs at most four more than having none.
    #[inline]
    pub fn position(
        &self,
        node: Node<'_>,
        slots: Range<u16>,
        guess: Option<u16>,
    ) -> Result<u16, PageError> {
        let Range { mut start, mut end } = slots;
        if self.equal.is_empty() && self.cut.last.is_none() {
            return Ok(if self.cut.after_equals { end } else { start });
        }
        if let Some(mut slot) = guess {
            for stride in GUESS_STRIDES {
                if start == end {
                    break;
                }
                slot = slot.clamp(start, end - 1);
                if self.is_after(node.tuple(slot)?)? {
                    (start, slot) = (slot + 1, slot + stride);
                } else {
                    (end, slot) = (slot, slot.saturating_sub(stride));
                }
            }
        }
        while start < end {
            let middle = start.midpoint(end);
            if self.is_after(node.tuple(middle)?)? {
                start = middle + 1;
            } else {
                end = middle;
            }
        }
        Ok(start)
    }
}
