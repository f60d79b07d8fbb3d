//! The file of `scan --keys`. What is read must come back the same when written out in quotes.
#![no_main]

// The command has no library to link.
#[path = "../../foreread/src/key_file.rs"]
mod key_file;

use foreread_fuzz::scratch_file;
use key_file::KeyFile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(KeyFile { keys, lines, .. }) = KeyFile::read(scratch_file(input).path()) else { return };
    assert!(lines.len() == keys.len() && lines.is_sorted_by(|first, second| first < second));
    let quoted: String =
        keys.iter().map(|key| format!("\"{}\"\n", key.replace('"', "\"\""))).collect();
    assert_eq!(KeyFile::read(scratch_file(quoted.as_bytes()).path()).unwrap().keys, keys);
});
