//! Opening files, buffers, and the names of engines.

use super::*;
use crate::EngineKind;
use std::io::ErrorKind;

fn open(path: impl AsRef<std::path::Path>, options: OpenOptions) -> Result<File, Error> {
    File::open(path.as_ref(), options)
}

#[test]
fn only_files_are_opened_and_a_fifo_does_not_block() {
    let sample = Sample::new(1);
    let (directory, options) = (sample.directory.path(), OpenOptions::default());
    let fifo = directory.join("fifo");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    assert_eq!(open(fifo, options).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(open(directory, options).unwrap_err().kind(), ErrorKind::IsADirectory);
    assert_eq!(open(directory.join("none"), options).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(File::open_directory(&sample.path).unwrap_err().kind(), ErrorKind::NotADirectory);
}

#[test]
fn creating_keeps_what_exists_and_identity_ignores_the_path() {
    let sample = Sample::new(PAGE);
    let create = OpenOptions { mode: Mode::Create, ..OpenOptions::default() };
    let link = sample.directory.path().join("link");
    std::fs::hard_link(&sample.path, &link).unwrap();
    let (old, new) =
        (open(link, create).unwrap(), open(sample.path.with_extension("1"), create).unwrap());
    assert_eq!((old.size().unwrap(), new.size().unwrap()), (PAGE as u64, 0));
    assert_eq!(old.identity(), sample.open(Mode::Read, Caching::Auto).identity());
    assert_ne!(old.identity(), new.identity());
}

#[test]
fn an_unaligned_header_falls_back_unless_insisted_on() {
    let sample = Sample::new(PAGE);
    let options = |caching| OpenOptions { mode: Mode::Read, caching, alignment: 100 };
    let file = open(&sample.path, options(Caching::Auto)).unwrap();
    assert!(!file.is_direct() && file.why_buffered().unwrap().contains("direct I/O"));
    let error = open(&sample.path, options(Caching::Direct)).unwrap_err();
    assert_eq!(Some(error.to_string()), file.why_buffered());
    assert_eq!(open(&sample.path, options(Caching::Buffered)).unwrap().why_buffered(), None);
}

#[test]
#[cfg(target_os = "linux")]
fn a_refusal_at_open_falls_back_unless_insisted_on() {
    let options = |caching| OpenOptions { caching, ..OpenOptions::default() };
    let file = open("/proc/self/status", options(Caching::Auto)).unwrap();
    assert!(!file.is_direct() && file.why_buffered().unwrap().contains("refuses"));
    assert!(open("/proc/self/status", options(Caching::Direct)).is_err());
}

#[test]
#[cfg(target_os = "linux")]
fn the_descriptor_is_direct_exactly_when_the_file_says_so() {
    use rustix::fs::{OFlags, fcntl_getfl};
    let sample = Sample::new(PAGE);
    for caching in [Caching::Auto, Caching::Buffered] {
        let file = sample.open(Mode::Read, caching);
        let flags = fcntl_getfl(file.as_std()).unwrap();
        assert_eq!(flags.contains(OFlags::DIRECT), file.is_direct());
        assert!(!flags.contains(OFlags::NONBLOCK));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_forked_child_does_not_inherit_buffers() {
    let buffer = Buffer::zeroed(PAGE);
    let holds_buffer = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).ok());
        Some((start?..end?).contains(&buffer.address()))
    };
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let mut mapping = maps.lines().skip_while(|line| holds_buffer(line) != Some(true));
    assert!(mapping.find(|line| line.starts_with("VmFlags")).unwrap().contains(" dc"));
}

#[test]
fn an_absurd_buffer_is_an_error() {
    assert!(Buffer::try_zeroed(usize::MAX).unwrap_err().to_string().contains("cannot map"));
}

#[test]
fn an_engine_cannot_report_more_or_less_than_makes_sense() {
    let file = Sample::new(PAGE).open(Mode::Write, Caching::Auto);
    let read = Request::read(file.clone(), 0, scattered(1), 0);
    assert_eq!(unpack(read.complete(Ok(usize::MAX))).result.unwrap(), PAGE);
    unpack(write(&file, 0, &[1; PAGE]).complete(Ok(PAGE - 1))).result.unwrap_err();
}

#[test]
fn engines_are_known_by_their_names() {
    for kind in EngineKind::built() {
        assert_eq!(kind.start().unwrap().info().name.parse::<EngineKind>().unwrap(), kind);
    }
    assert_eq!("auto".parse::<EngineKind>().unwrap(), EngineKind::default());
    assert!("aio".parse::<EngineKind>().unwrap_err().to_string().contains("uring, threads"));
}

#[test]
fn a_sync_that_is_not_supported_is_excused_only_for_a_directory() {
    let sample = Sample::new(PAGE);
    let succeeds = |file: Arc<File>, errno| {
        let answer = Err(std::io::Error::from_raw_os_error(errno).into());
        unpack(Request::sync(file, 0).complete(answer)).result.is_ok()
    };
    let directory = || Arc::new(File::open_directory(sample.directory.path()).unwrap());
    for errno in [libc::EINVAL, libc::EBADF, libc::ENOTSUP] {
        assert!(succeeds(directory(), errno));
        assert!(!succeeds(sample.open(Mode::Write, Caching::Auto), errno));
    }
    assert!(!succeeds(directory(), libc::EIO));
}

#[test]
#[cfg(target_os = "linux")]
fn every_engine_syncs_a_directory_of_proc_which_answers_einval() {
    for kind in EngineKind::built() {
        let directory = Arc::new(File::open_directory("/proc".as_ref()).unwrap());
        run(&*kind.start().unwrap(), Request::sync(directory, 0)).result.unwrap();
    }
}
