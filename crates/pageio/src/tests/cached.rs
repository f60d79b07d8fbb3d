//! Reads that the kernel answers from memory.

use super::*;
use crate::{
    Completion,
    sys::{self, file::FileSystem},
};
use std::io::IoSliceMut;

fn bytes_of(completion: Completion) -> Vec<u8> {
    let (result, buffer) = completion.into_parts();
    buffer.unwrap().parts().flatten().take(result.unwrap()).copied().collect()
}

#[test]
fn a_read_is_done_at_once_if_it_is_whole_and_is_otherwise_given_back_intact() {
    let sample = Sample::new(3 * PAGE);
    let file = sample.open(Mode::Write, Caching::Buffered);
    // Some file systems cannot be asked not to wait.
    let can_ask = file.file_system == FileSystem::Tmpfs
        || sys::file::read_cached_at(file.as_std(), &mut [IoSliceMut::new(&mut [0])], 0).is_ok();
    let two_pages = |first| {
        Request::read(file.clone(), (first * PAGE) as u64, Buffer::zeroed_parts(2, PAGE), 0)
    };
    let whole = two_pages(1).run_if_cached();
    assert_eq!(whole.is_ok(), can_ask);
    assert!(bytes_of(whole.unwrap_or_else(Request::run)) == sample.bytes[PAGE..]);

    let past_the_end = two_pages(2).run_if_cached().unwrap_err();
    assert!(bytes_of(past_the_end.run()) == sample.bytes[2 * PAGE..]);

    Request::write(file.clone(), 0, Buffer::zeroed(PAGE), 0).run_if_cached().unwrap_err();
    assert!(sample.on_disk() == sample.bytes);
}

#[test]
fn a_direct_read_is_given_back_unless_its_file_system_is_memory() {
    let sample = Sample::new(PAGE);
    let read = |file_system| {
        let mut file = File::open(&sample.path, OpenOptions::default()).unwrap();
        file.file_system = file_system;
        Request::read(Arc::new(file), 0, Buffer::zeroed(PAGE), 0).run_if_cached()
    };
    let is_direct = sample.open(Mode::Read, Caching::Auto).is_direct();
    assert!(read(FileSystem::Other).is_err() || !is_direct);
    assert!(bytes_of(read(FileSystem::Tmpfs).unwrap()) == sample.bytes);
}
