//! What a client knows of each pin: how it is held, in which scope, and where it was taken.
#![allow(unsafe_code)]

use std::{cell::Cell, panic::Location, ptr};

use super::refcounts::Sole;
use crate::pins::Pinned;

/// The count of pins that a scope holds. While the scope lasts, its address is the scope's name.
pub(super) type ScopePins = Cell<usize>;

/// Where, and on whose behalf, a pin is taken.
#[derive(Clone, Copy)]
pub(super) struct Origin<'s> {
    /// `None` outside any scope.
    pub(super) scope: Option<&'s ScopePins>,
    pub(super) call: &'static Location<'static>,
}

impl<'s> Origin<'s> {
    #[inline(always)]
    #[track_caller]
    pub(super) fn caller(scope: Option<&'s ScopePins>) -> Self {
        Self { scope, call: Location::caller() }
    }
}

/// A number that no other scope has while this one lasts.
pub(super) fn name_of(scope: Option<&ScopePins>) -> usize {
    scope.map_or(0, |pins| ptr::from_ref(pins).addr())
}

/// One pin of the holder `H`. Its pointers are followed only while the pin's guard lives, or as its
/// scope ends, and the holder and the scope are borrowed at both times.
pub(super) struct Record<H> {
    /// Its access is for the guard to say.
    pub(super) pinned: Pinned<()>,
    pub(super) holder: *const H,
    /// For a counted pin that was its frame's first. It lives as long as the holder's counts.
    pub(super) sole: Option<Sole<'static>>,
    /// Null outside any scope.
    pub(super) scope: *const ScopePins,
    /// How many pins the holder had taken before.
    pub(super) serial: u64,
    pub(super) taken_at: &'static Location<'static>,
}

// SAFETY: what it points to is its client's, and a client moves only while nothing borrows it.
unsafe impl<H> Send for Record<H> {}
