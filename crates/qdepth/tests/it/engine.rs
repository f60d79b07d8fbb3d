//! A small engine on a simulated device, with a label for each kind of work.

use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use bufmgr::pageio::{Device, Simulator};
use bufmgr::{FileOptions, Label, Pool, WritePolicy};
use read_stream::{Depth, Options, Pages, ReadStream};

/// A label that would be code if it were not kept as text.
pub const HOSTILE: &str = "</script><img src=x onerror=alert(1)>\"\\\n\x1b[2J\u{202e}é";

/// A deep scan, whose label is [`HOSTILE`], beside 50 `gets` and 10 `commits`, and then a wait for a latch
/// and a close.
pub fn run() {
    let data = tempfile::NamedTempFile::new().unwrap();
    data.as_file().set_len(64 << 20).unwrap();
    let simulator = Arc::new(Simulator::new(Device::CLOUD));
    let pool = Pool::builder().page_size(512).memory(4 << 20).engine(simulator.clone());
    let pool = pool.build().unwrap();
    let file = pool.open(data.path(), FileOptions::writable(WritePolicy::Steal)).unwrap();
    let gets = pool.labelled_client("gets");
    let pages = Pages::new((0..).map(|nth| (file.page(100 + nth * 1009 % 131_000), ())));
    let options = Options::default().depth(Depth::Fixed(64)).label(HOSTILE);
    let mut scan = ReadStream::with_options(&pool, pages, options);
    for block in 0..50 {
        let page = gets.pin(file.page(block)).unwrap();
        if block % 5 == 0 {
            page.write().unwrap()[0] = 1;
            Label::new("commits").scope(|| file.flush()).unwrap();
        }
        (0..64).for_each(|_| assert!(scan.advance().unwrap().is_some()));
    }
    let page = gets.pin(file.page(0)).unwrap();
    let guard = page.write().unwrap();
    let mut read = Box::pin(page.read_async());
    assert!(read.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    simulator.advance(Duration::from_millis(3));
    drop(read);
    drop(guard);
    drop((page, scan));
    Label::new("commits").scope(|| file.close()).unwrap();
}
