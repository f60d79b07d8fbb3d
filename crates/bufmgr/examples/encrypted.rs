//! A file that is encrypted on the disk and plain in the pool.
//!
//! `seal` encrypts each image that is written, and `decode` decrypts each page that is read. The
//! end of a page is kept for its nonce and its tag. The block number is authenticated too, so a
//! page that was changed or moved is refused. So is one that was never written.

use std::{error::Error, fs};

use bufmgr::{FileOptions, Pool, Writable, WritePolicy};
use chacha20poly1305::{
    AeadCore, AeadInPlace, Key, KeyInit, XChaCha20Poly1305 as Cipher, aead::OsRng,
};

const PAGE_SIZE: usize = 4096;
/// Long enough to be drawn at random for every write.
const NONCE: usize = 24;
const TAG: usize = 16;
/// What is left of a page for its user.
const CONTENT: usize = PAGE_SIZE - NONCE - TAG;

fn encrypted(key: &Key) -> FileOptions<Writable> {
    let (sealer, decoder) = (Cipher::new(key), Cipher::new(key));
    FileOptions::writable(WritePolicy::Steal)
        .seal(move |block, image| {
            let (content, trailer) = image.split_at_mut(CONTENT);
            let nonce = Cipher::generate_nonce(OsRng);
            let tag = sealer.encrypt_in_place_detached(&nonce, &block.to_le_bytes(), content);
            trailer[..NONCE].copy_from_slice(&nonce);
            trailer[NONCE..].copy_from_slice(&tag.expect("a page is not too long to encrypt"));
        })
        .decode(move |block, page| {
            let (content, trailer) = page.split_at_mut(CONTENT);
            let (nonce, tag) = trailer.split_at(NONCE);
            decoder
                .decrypt_in_place_detached(nonce.into(), &block.to_le_bytes(), content, tag.into())
                .map_err(|_| "the key is wrong, or the page was changed".into())
        })
}

fn main() -> Result<(), Box<dyn Error>> {
    const SECRET: &[u8] = b"the recipe is mostly sugar";
    let dir = tempfile::tempdir()?;
    let (path, key) = (dir.path().join("vault"), Cipher::generate_key(OsRng));
    let pool = Pool::builder().page_size(PAGE_SIZE).memory(1 << 20).build()?;

    let file = pool.open(&path, encrypted(&key).create())?;
    let first = file.page(file.extend(1)?);
    drop(pool.client().overwrite(first, |page| page[..SECRET.len()].copy_from_slice(SECRET))?);
    file.close()?;
    assert!(!fs::read(&path)?.starts_with(SECRET));

    let file = pool.open(&path, encrypted(&key))?;
    assert!(pool.pin(file.page(0))?.read().starts_with(SECRET));
    println!("With the key: {}", SECRET.escape_ascii());
    file.close()?;

    let file = pool.open(&path, encrypted(&Cipher::generate_key(OsRng)))?;
    println!("With another: {}", pool.pin(file.page(0)).expect_err("it is the wrong key"));
    Ok(())
}

#[test]
fn only_the_key_reads_it() {
    main().unwrap();
}
