//! Labels, files and devices, numbered in the order in which they were met.

use std::collections::HashMap;

pub(super) struct Named<T> {
    pub(super) all: Vec<T>,
    numbers: HashMap<String, usize, foldhash::fast::RandomState>,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { all: Vec::new(), numbers: HashMap::default() }
    }
}

impl<T> Named<T> {
    /// The number of `name`, unless it is new and there are `most` already.
    pub(super) fn number(
        &mut self,
        name: &str,
        most: usize,
        new: impl FnOnce() -> T,
    ) -> Option<usize> {
        let known = self.numbers.get(name).copied();
        if known.is_some() || self.all.len() >= most {
            return known;
        }
        self.numbers.insert(name.to_owned(), self.all.len());
        self.all.push(new());
        Some(self.all.len() - 1)
    }
}
