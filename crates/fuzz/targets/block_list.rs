//! A list of blocks. What is read must come back the same when written out plainly.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match replay::read_list(input) {
        Ok(blocks) if !blocks.is_empty() => {
            let plain: String = blocks.iter().map(|block| format!("{block}\n")).collect();
            assert_eq!(replay::read_list(plain.as_bytes()).unwrap(), blocks);
        }
        Ok(_) => {}
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
