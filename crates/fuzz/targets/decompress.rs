//! pglz and lz4 data, in a row and as the chunks of an out-of-line value.
#![no_main]

use heapam::{Compression, ToastPointer};
use pgdata::format::{decompress, decompress_chunks};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, data)) = input.split_first_chunk() else { return };
    for method in [Compression::Pglz, Compression::Lz4] {
        for raw_size in [u32::from_le_bytes(size), size[0].into()] {
            // What a reused buffer held must not show in the result.
            let (mut fresh, mut reused) = (Vec::new(), vec![0xAA; 300]);
            let result = decompress(method, raw_size, data, &mut fresh);
            assert_eq!(decompress(method, raw_size, data, &mut reused), result);
            assert!(result.is_err() || (fresh == reused && fresh.len() == raw_size as usize));
            assert!(fresh.len() <= 256 * input.len());

            let (stored_size, compression) = (input.len() as u32, Some(method));
            let pointer =
                ToastPointer { raw_size, stored_size, compression, value_id: 1, toast_relation: 1 };
            let _ = decompress_chunks(&pointer, input, &mut reused);
        }
    }
});
