//! The resource owner: which pins a client holds, in which scope, and where it took them.
//!
//! A guard carries its slot, so forgetting a pin searches nothing and moves nothing. Order is kept
//! by a serial number, and costs a sort only when a scope ends with pins left in it.

use std::panic::Location;

use smallvec::{SmallVec, smallvec};

/// One pin's place in an [`Owner`].
#[derive(Clone, Copy, Debug)]
pub struct Slot(u32);

/// A pin that an [`Owner`] remembers.
#[derive(Clone, Copy, Debug)]
pub struct Remembered<T> {
    /// What is pinned.
    pub pin: T,
    /// The call that pinned it.
    pub taken_at: &'static Location<'static>,
    serial: u64,
    /// The scope; for a vacant slot, `VACANT` plus the next vacant slot.
    scope: u64,
}

const VACANT: u64 = 1 << 63;
const NO_SLOT: u32 = u32::MAX;

/// Pins of type `T`, each in a numbered scope. Scope 0 is there from the start.
pub struct Owner<T> {
    slots: Vec<Remembered<T>>,
    first_vacant: u32,
    serial: u64,
    /// For each later scope, one more than the pins in it; zero if the number is not in use.
    scopes: SmallVec<[u32; 4]>,
}

impl<T> Default for Owner<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), first_vacant: NO_SLOT, serial: 0, scopes: smallvec![1] }
    }
}

impl<T: Copy> Owner<T> {
    /// How many pins were ever remembered.
    pub fn total(&self) -> u64 {
        self.serial
    }

    /// Remembers a pin.
    #[inline(always)]
    pub fn remember(&mut self, pin: T, scope: u64, taken_at: &'static Location<'static>) -> Slot {
        if self.first_vacant as usize >= self.slots.len() {
            self.add_slot(pin);
        }
        let slot = self.first_vacant;
        let entry = &mut self.slots[slot as usize];
        self.first_vacant = entry.scope as u32;
        *entry = Remembered { pin, taken_at, serial: self.serial, scope };
        self.serial += 1;
        if scope != 0 {
            self.scopes[scope as usize] += 1;
        }
        Slot(slot)
    }

    #[cold]
    fn add_slot(&mut self, filler: T) {
        // This also keeps the private counts from wrapping.
        assert!(self.slots.len() < 1 << 31, "a client holds 2^31 pins");
        self.first_vacant = self.slots.len() as u32;
        let scope = VACANT | u64::from(NO_SLOT);
        self.slots.push(Remembered { pin: filler, taken_at: Location::caller(), serial: 0, scope });
    }

    /// Forgets the pin in `slot`, and gives it.
    #[inline(always)]
    pub fn forget(&mut self, slot: Slot) -> T {
        let entry = &mut self.slots[slot.0 as usize];
        if entry.scope != 0 {
            self.scopes[entry.scope as usize] -= 1;
        }
        entry.scope = VACANT | u64::from(std::mem::replace(&mut self.first_vacant, slot.0));
        entry.pin
    }

    /// Gives the number of a new scope.
    pub fn begin_scope(&mut self) -> u64 {
        let scope = self.scopes.iter().position(|&count| count == 0).unwrap_or_else(|| {
            self.scopes.push(0);
            self.scopes.len() - 1
        });
        self.scopes[scope] = 1;
        scope as u64
    }

    /// Forgets all pins of `scope`, and gives them, newest first.
    pub fn end_scope(&mut self, scope: u64) -> Vec<Remembered<T>> {
        let mut left = Vec::new();
        let is_empty = scope != 0 && self.scopes[scope as usize] == 1;
        for index in 0..if is_empty { 0 } else { self.slots.len() } {
            if self.slots[index].scope == scope {
                left.push(self.slots[index]);
                self.forget(Slot(index as u32));
            }
        }
        self.scopes[scope as usize] = 0;
        left.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.serial));
        left
    }
}
