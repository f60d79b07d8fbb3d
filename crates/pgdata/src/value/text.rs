//! Appends text to a buffer, keeping the position in a register.
//!
//! A `Vec` loads and stores its length around every byte that it takes, and a copy of variable
//! length is a call. Either costs more than finding a number's digits. So a value is given room
//! once, and written there in pieces of constant size, whose excess the next piece covers.

/// Room for the text of any value of fixed width, and for the excess of its last piece.
pub(crate) type Slot = [u8; 48];

/// The first `len` bytes of a buffer. The rest is scratch space.
pub(crate) struct Text<'a> {
    pub(crate) buffer: &'a mut Vec<u8>,
    pub(crate) len: usize,
}

impl Text<'_> {
    /// Lets `write` append to an ordinary vector.
    pub(crate) fn append_to<T>(buffer: &mut Vec<u8>, write: impl FnOnce(&mut Text<'_>) -> T) -> T {
        let mut text = Text { len: buffer.len(), buffer };
        let result = write(&mut text);
        text.buffer.truncate(text.len);
        result
    }

    /// Gives `write` exactly `room` bytes, and keeps as many as it says.
    #[inline(always)]
    pub(crate) fn append(&mut self, room: usize, write: impl FnOnce(&mut [u8]) -> usize) {
        let end = self.len + room;
        if end > self.buffer.len() {
            grow(self.buffer, end);
        }
        self.len += write(&mut self.buffer[self.len..][..room]);
    }

    #[inline(always)]
    pub(crate) fn append_slot(&mut self, write: impl FnOnce(&mut Slot) -> usize) {
        self.append(size_of::<Slot>(), |room| write(room.try_into().expect("a slot's size")));
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.append(bytes.len(), |room| Pen::new(room).put(bytes).len());
    }
}

#[cold]
#[inline(never)]
fn grow(buffer: &mut Vec<u8>, len: usize) {
    buffer.resize(len, 0);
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

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }
}
