//! The resource owner: which pins a client holds, and in which scope.
//!
//! A guard carries its slot, so forgetting a pin searches nothing and moves nothing.

use smallvec::{SmallVec, smallvec};

/// One pin's place in an [`Owner`].
#[derive(Clone, Copy, Debug)]
pub struct Slot(usize);

#[derive(Clone, Copy)]
struct Entry<T> {
    pin: T,
    /// The scope; for a vacant slot, `VACANT` plus the next vacant slot.
    scope: u32,
}

const VACANT: u32 = 1 << 31;
const NO_SLOT: u32 = !VACANT;

/// Pins of type `T`, each in a numbered scope. Scope 0 is there from the start.
pub struct Owner<T> {
    slots: Vec<Entry<T>>,
    first_vacant: u32,
    /// For each later scope, one more than the pins in it; zero if the number is not in use.
    scopes: SmallVec<[u32; 4]>,
}

impl<T> Default for Owner<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), first_vacant: NO_SLOT, scopes: smallvec![1] }
    }
}

impl<T: Copy> Owner<T> {
    /// Remembers a pin.
    #[inline(always)]
    pub fn remember(&mut self, pin: T, scope: u32) -> Slot {
        if scope != 0 {
            self.scopes[scope as usize] += 1;
        }
        let slot = self.first_vacant as usize;
        let Some(entry) = self.slots.get_mut(slot) else {
            return self.add_slot(Entry { pin, scope });
        };
        self.first_vacant = entry.scope & !VACANT;
        *entry = Entry { pin, scope };
        Slot(slot)
    }

    #[cold]
    fn add_slot(&mut self, entry: Entry<T>) -> Slot {
        // This also keeps the private counts from wrapping.
        assert!(self.slots.len() < NO_SLOT as usize, "a client holds 2^31 pins");
        self.slots.push(entry);
        Slot(self.slots.len() - 1)
    }

    /// Forgets the pin in `slot`, and gives it.
    #[inline(always)]
    pub fn forget(&mut self, slot: Slot) -> T {
        let entry = &mut self.slots[slot.0];
        if entry.scope != 0 {
            self.scopes[entry.scope as usize] -= 1;
        }
        entry.scope = VACANT | std::mem::replace(&mut self.first_vacant, slot.0 as u32);
        entry.pin
    }

    /// Gives the number of a new scope.
    pub(super) fn begin_scope(&mut self) -> u32 {
        let scope = self.scopes.iter().position(|&count| count == 0).unwrap_or_else(|| {
            self.scopes.push(0);
            self.scopes.len() - 1
        });
        self.scopes[scope] = 1;
        scope as u32
    }

    /// Forgets all pins of `scope`, and gives them.
    pub(super) fn end_scope(&mut self, scope: u32) -> Vec<T> {
        let mut left = Vec::new();
        let is_empty = scope != 0 && self.scopes[scope as usize] == 1;
        for index in 0..if is_empty { 0 } else { self.slots.len() } {
            if self.slots[index].scope == scope {
                left.push(self.forget(Slot(index)));
            }
        }
        self.scopes[scope as usize] = 0;
        left
    }
}
