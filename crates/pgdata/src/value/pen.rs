//! Writes text into room that was found beforehand, keeping the position in a register.
//!
//! A `Vec` loads and stores its length around every byte that it takes, and a copy of variable
//! length is a call. Either costs more than finding a number's digits. So a value is given room
//! once, and written there in pieces of constant size, whose excess the next piece covers.

use crate::format::Malformed;

/// Room for the text of any value of fixed width, and for the excess of its last piece.
pub(crate) type Slot = [u8; 48];

/// Why a value's text was not written.
pub(crate) enum Unwritten {
    Malformed(Malformed),
    /// It takes this much room.
    NeedsRoom(usize),
}

impl From<Malformed> for Unwritten {
    #[inline(always)]
    fn from(problem: Malformed) -> Self {
        Self::Malformed(problem)
    }
}

/// The first `len` bytes of `room`.
#[inline(always)]
pub(crate) fn reserve(room: &mut [u8], len: usize) -> Result<&mut [u8], Unwritten> {
    room.get_mut(..len).ok_or(Unwritten::NeedsRoom(len))
}

/// The first `len` bytes of a buffer. The rest is room for more.
#[derive(Default)]
pub(crate) struct Text {
    pub(crate) buffer: Vec<u8>,
    pub(crate) len: usize,
}

impl Text {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        self.buffer.truncate(self.len);
        self.buffer
    }

    /// Gives `write` the room that it asks for, and keeps as many bytes as it says.
    pub(crate) fn append(
        &mut self,
        mut write: impl FnMut(&mut [u8]) -> Result<usize, Unwritten>,
    ) -> Result<(), Malformed> {
        loop {
            match write(&mut self.buffer[self.len..]) {
                Ok(len) => {
                    self.len += len;
                    return Ok(());
                }
                Err(Unwritten::NeedsRoom(room)) => self.make_room(room),
                Err(Unwritten::Malformed(problem)) => return Err(problem),
            }
        }
    }

    pub(crate) fn push(&mut self, byte: u8) {
        self.make_room(1);
        self.buffer[self.len] = byte;
        self.len += 1;
    }

    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        self.make_room(bytes.len());
        self.buffer[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    #[inline]
    pub(crate) fn make_room(&mut self, room: usize) {
        if self.buffer.len() - self.len < room {
            self.buffer.resize(self.len + room, 0);
        }
    }
}

/// A position in the room for one value.
pub(super) struct Pen<'a> {
    room: &'a mut [u8],
    len: usize,
}

impl<'a> Pen<'a> {
    #[inline(always)]
    pub(super) fn new(room: &'a mut [u8]) -> Self {
        Self { room, len: 0 }
    }

    #[inline(always)]
    pub(super) fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.put_first(bytes.len(), bytes)
    }

    /// Writes all of `bytes`, but moves past only the first `len`.
    #[inline(always)]
    pub(super) fn put_first(&mut self, len: usize, bytes: &[u8]) -> &mut Self {
        self.room[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += len;
        self
    }

    /// As [`put`](Self::put), with no call for the 16 to 24 bytes that most floats take.
    #[inline(always)]
    pub(super) fn put_short(&mut self, bytes: &[u8]) -> &mut Self {
        match (bytes.first_chunk::<16>(), bytes.last_chunk::<8>()) {
            (Some(first), Some(last)) if bytes.len() <= 24 => {
                self.put_first(bytes.len() - 8, first).put(last)
            }
            _ => self.put(bytes),
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }
}

/// A position in the room for a value whose length is known only once it is written.
pub(super) struct Writer<'a> {
    room: &'a mut [u8],
    pub(super) len: usize,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub(super) fn new(room: &'a mut [u8]) -> Self {
        Self { room, len: 0 }
    }

    /// The next `len` bytes, without moving past them.
    #[inline(always)]
    pub(super) fn ahead(&mut self, len: usize) -> Result<&mut [u8], Unwritten> {
        let end = self.len + len;
        self.room.get_mut(self.len..end).ok_or(Self::needs(end))
    }

    #[inline(always)]
    pub(super) fn put(&mut self, bytes: &[u8]) -> Result<(), Unwritten> {
        self.ahead(bytes.len())?.copy_from_slice(bytes);
        self.len += bytes.len();
        Ok(())
    }

    /// Has `write` write a value within this one, and moves past it.
    #[inline(always)]
    pub(super) fn nest(
        &mut self,
        write: impl FnOnce(&mut [u8]) -> Result<usize, Unwritten>,
    ) -> Result<(), Unwritten> {
        self.len += write(&mut self.room[self.len..]).map_err(|unwritten| match unwritten {
            Unwritten::NeedsRoom(room) => Self::needs(self.len + room),
            malformed => malformed,
        })?;
        Ok(())
    }

    /// What was written from `start` on.
    #[inline(always)]
    pub(super) fn since(&mut self, start: usize) -> &mut [u8] {
        &mut self.room[start..self.len]
    }

    /// The value is written again in more room. Doubling it keeps all the attempts together
    /// within twice the work of the last.
    #[inline(always)]
    fn needs(room: usize) -> Unwritten {
        Unwritten::NeedsRoom(2 * room)
    }
}

/// The bytes in a vector.
pub(super) const PIECE: usize = 16;

/// The first bytes of `bytes`, and zeros if there are too few. Text is read in such pieces from the
/// whole value that it is part of, which spares most of it a copy of variable length.
#[inline(always)]
pub(super) fn first_piece(bytes: &[u8]) -> [u8; PIECE] {
    if let Some(piece) = bytes.first_chunk() {
        return *piece;
    }
    let number = match (bytes.first_chunk::<8>(), bytes.last_chunk::<8>()) {
        (Some(&first), Some(&last)) => {
            u128::from(u64::from_le_bytes(first))
                | u128::from(u64::from_le_bytes(last)) << (8 * (bytes.len() - 8))
        }
        _ => bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)).into(),
    };
    number.to_le_bytes()
}
