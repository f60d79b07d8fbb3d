//! Names that users give to parts of their work.

use std::{cell::Cell, fmt, future::poll_fn, hash::BuildHasher, pin::pin, sync::OnceLock};

use rustc_hash::FxBuildHasher;

/// Each label is a series in a metrics system and a section of a report, so there are only so many.
const LABELS: usize = 256;
const FIRST_FREE: usize = 2;
const LONGEST_BYTES: usize = 128;

/// A hash table with open addressing, whose entries never change.
static NAMES: [OnceLock<Box<str>>; LABELS] = [const { OnceLock::new() }; LABELS];

thread_local!(static CURRENT: Cell<Label> = const { Cell::new(Label::NONE) });

/// A name for one kind of work, such as `"gets"` or `"compaction"`. Totals, metrics and reports
/// keep labels apart.
///
/// A process has room for 254 names of up to 128 bytes. A longer name is cut, and later names are
/// all [`OTHERS`](Self::OTHERS): name kinds of work, not single requests.
///
/// ```
/// use bufmgr::{Label, Pool};
///
/// let pool = Pool::builder().memory(1 << 20).build()?;
/// let client = pool.labelled_client("gets");
/// Label::new("checkpoint").scope(|| pool.checkpoint())?;
/// # Ok::<(), bufmgr::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Label(pub(super) u8);

impl Label {
    /// That of work which was given none. Its name is empty.
    pub const NONE: Self = Self(0);
    /// That of all names for which there was no room.
    pub const OTHERS: Self = Self(1);

    /// The label of this name. It takes no lock.
    pub fn new(name: &str) -> Self {
        let name = &name[..name.floor_char_boundary(LONGEST_BYTES)];
        if let Some(fixed) = [Self::NONE, Self::OTHERS].into_iter().find(|it| it.name() == name) {
            return fixed;
        }
        let start = FIRST_FREE + FxBuildHasher.hash_one(name) as usize % (LABELS - FIRST_FREE);
        (start..LABELS)
            .chain(FIRST_FREE..start)
            .find(|&place| **NAMES[place].get_or_init(|| name.into()) == *name)
            .map_or(Self::OTHERS, |place| Self(place as u8))
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::OTHERS => "(other labels)",
            Self(place) => NAMES[usize::from(place)].get().map_or("", |name| name),
        }
    }

    /// That of the innermost [`scope`](Self::scope) that the calling thread is in.
    pub fn current() -> Self {
        CURRENT.get()
    }

    /// Runs `work` under this label. Clients, streams and scans that are made in it keep the label
    /// for life. It also covers what has no client: flushes, checkpoints and owned pages' waits.
    pub fn scope<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Label);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _outer = Restore(CURRENT.replace(self));
        work()
    }

    /// As [`scope`](Self::scope), for each poll of `work`, on whichever thread.
    pub async fn scope_async<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| self.scope(|| work.as_mut().poll(cx))).await
    }
}

impl From<&str> for Label {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Label").field(&self.name()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_are_cut_and_those_past_the_room_share_one_label() {
        let long = Label::new(&"€".repeat(100));
        assert_eq!((long.name(), Label::new("")), (&*"€".repeat(42), Label::NONE));
        let labels = Vec::from_iter((0..300).map(|number| Label::new(&number.to_string())));
        for (number, &label) in labels.iter().enumerate() {
            let name = if number < 253 { number.to_string() } else { "(other labels)".into() };
            assert_eq!((label.name(), Label::new(&name)), (&*name, label));
        }
    }
}
