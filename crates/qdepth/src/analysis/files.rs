//! The files that a run read, numbered in the order in which they were met.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::report::FileUse;

const MAX_FILES: usize = 10_000;
/// A report names the files that were read most.
const NAMED_FILES: usize = 6;

#[derive(Default)]
pub(super) struct Files {
    pub(super) all: Vec<FileUse>,
    numbers: HashMap<String, usize>,
}

impl Files {
    /// The number of the file at `path`, unless there are too many to tell apart.
    pub(super) fn number(&mut self, path: &str, new: impl FnOnce() -> FileUse) -> Option<usize> {
        if self.all.len() < MAX_FILES && !self.numbers.contains_key(path) {
            self.numbers.insert(path.to_owned(), self.all.len());
            self.all.push(new());
        }
        self.numbers.get(path).copied()
    }

    pub(super) fn most_read(&self) -> Vec<usize> {
        let mut numbers = Vec::from_iter(0..self.all.len());
        numbers.sort_by_key(|&file| Reverse(self.all[file].reads));
        numbers.truncate(NAMED_FILES);
        numbers
    }
}
