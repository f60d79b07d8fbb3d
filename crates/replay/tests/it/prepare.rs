use std::fs;
use std::io::Write;

/// What this thread has had the kernel fetch from storage.
fn bytes_from_storage() -> usize {
    let io = fs::read_to_string("/proc/thread-self/io").unwrap();
    io.lines().find_map(|line| line.strip_prefix("read_bytes: ")).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs the build folder on a disk"]
fn a_file_that_was_just_written_is_read_from_the_disk_once_uncached() {
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    file.as_file().write_all(&vec![1; 8 << 20]).unwrap();
    replay::uncache(&file).unwrap();
    let before = bytes_from_storage();
    let len = fs::read(&file).unwrap().len();
    assert!(bytes_from_storage() - before >= len);
}
