//! A stream inside `tokio_uring::start`, beside that runtime's own I/O.
//!
//! `cargo run --example inside_tokio_uring` writes a file with tokio-uring and streams it backwards.
//! The pool has a ring of its own, so this needs no cargo feature and no setting.

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use bufmgr::{FileOptions, Pool};
    use read_stream::ReadStream;

    const PAGE: usize = 4096;
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("pages");
    let pool = Pool::builder().page_size(PAGE).build()?;

    tokio_uring::start(async {
        let out = tokio_uring::fs::File::create(&path).await?;
        let bytes: Vec<u8> = (0..=u8::MAX).flat_map(|block| [block; PAGE]).collect();
        out.write_all_at(bytes, 0).await.0?;
        out.close().await?;

        let open = move || pool.open(path, FileOptions::read_only());
        let file = tokio::task::spawn_blocking(open).await??;
        let pages = (0..file.page_count()).rev().map(|block| (file.page(block), ()));
        let mut stream = ReadStream::new(file.pool(), pages);
        let mut stamps = Vec::new();
        while let Some((page, ())) = stream.next_page_async().await? {
            stamps.push(page[0]);
        }
        assert!(stamps.into_iter().eq((0..=u8::MAX).rev()), "a page is wrong");
        println!("{}", stream.stats());
        Ok(())
    })
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("tokio-uring needs Linux")
}

#[test]
#[cfg(target_os = "linux")]
fn reads_what_tokio_uring_wrote() {
    main().unwrap();
}
