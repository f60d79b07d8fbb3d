//! The user's code, called by the pool, that panics, blocks or calls back in.

use crate::support::*;
use bufmgr::{File, FileOptions, Pool, WritePolicy};
use read_stream::ReadStream;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
        mpsc,
    },
    task::{Context, Poll, Wake, Waker},
    thread,
};

#[test]
fn a_verify_hook_panics_and_its_page_is_read_again_for_everyone() {
    let table = Table::new(40);
    on_every_engine(128, |pool| {
        let seen: Vec<_> = (0..40).map(|_| AtomicBool::new(false)).collect();
        let first_time = move |block: u64| !seen[block as usize].swap(true, SeqCst);
        let verify = move |block, _: &[u8]| if first_time(block) { unwind() } else { Ok(()) };
        let file = table.open_with(pool, FileOptions::read_only().verify(verify));
        let panics = AtomicU64::new(0);
        let scan = || {
            let mut stream = ReadStream::batch(pool, wanted(&file, 0..40));
            for block in 0..40 {
                while unwinds(|| assert_eq!(table.take(&mut stream), block)) {
                    panics.fetch_add(1, SeqCst);
                }
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(scan))));
        assert_eq!(panics.into_inner(), 40);
    });
}

#[test]
fn a_write_hook_panics_during_a_scan_and_no_change_is_lost() {
    on_every_engine(16, |pool| {
        let table = Table::new(80);
        let calls = Arc::new(AtomicU64::new(0));
        let counted = calls.clone();
        let tick = move || {
            if counted.fetch_add(1, SeqCst) % 23 == 22 {
                unwind()
            }
        };
        let also_tick = tick.clone();
        let options = FileOptions::writable(WritePolicy::Steal).seal(move |_, _| tick());
        let options = options.before_write(move |_, _| {
            also_tick();
            Ok(())
        });
        let file = table.open_with(pool, options);
        let mut stream = ReadStream::new(pool, wanted(&file, 0..80));
        for block in 0..80 {
            let mut change = || {
                let (page, delivered) = stream.next_page().unwrap().unwrap();
                assert_eq!(delivered, block);
                stamp(&mut page.write().unwrap(), block);
            };
            // A hook that panics on the pool's own thread reaches nobody.
            while unwinds(&mut change) {}
        }
        while unwinds(|| file.close().unwrap()) {}
        assert!(calls.load(SeqCst) > 2 * 80, "some pages went through the hooks again");
        let on_disk = std::fs::read(&table.path).unwrap();
        assert!(on_disk.chunks(PAGE).map(stamp_of).eq(0..80));
    });
}

#[test]
fn hooks_pin_and_stream_other_pages() {
    let other = Arc::new(Table::new(50));
    on_every_engine(16, |pool| {
        let table = Table::new(60);
        let (other, other_file) = (other.clone(), other.open(pool));
        let call_back = move |block: u64, _: &[u8]| {
            other.scan(&other_file, block % 47..block % 47 + 3);
            Ok(())
        };
        let options = FileOptions::writable(WritePolicy::Steal);
        let file = table.open_with(pool, options.verify(call_back.clone()).before_write(call_back));
        let mut stream = ReadStream::new(pool, wanted(&file, (0..60).chain(0..60)));
        while let Some((page, block)) = stream.next_page().unwrap() {
            table.check(&page.write().unwrap(), block);
        }
        file.close().unwrap();
    });
}

/// A waker that says that it was woken, and then does something worse.
struct Mischief<F>(mpsc::Sender<()>, F);

impl<F: Fn() + Send + Sync + 'static> Wake for Mischief<F> {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
        self.1();
    }
}

/// Polls a stream to its end with a waker that runs `mischief`, beside a blocking scan.
fn poll_with(table: &Table, file: &File, mischief: impl Fn() + Send + Sync + 'static) {
    let (sender, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Mischief(sender, mischief)));
    let mut stream = ReadStream::new(file.pool(), wanted(file, table.scattered()));
    thread::scope(|scope| {
        scope.spawn(|| table.scan(file, (0..table.pages).rev()));
        for expected in table.scattered() {
            loop {
                if let Poll::Ready(next) = stream.poll_next_page(&mut Context::from_waker(&waker)) {
                    break table.check(&next.unwrap().unwrap().0, expected);
                }
                woken.recv().unwrap();
            }
        }
    });
}

#[test]
fn a_waker_panics_and_nobody_else_notices() {
    let table = Table::new(100);
    on_every_engine(16, |pool| poll_with(&table, &table.open(pool), || unwind()));
}

#[test]
fn a_waker_pins_pages_itself() {
    let table = Table::new(100);
    for_every_engine(16, |builder| {
        let pool = builder().build().unwrap();
        let (file, next) = (table.open(&pool), AtomicU64::new(0));
        let (own_file, nested, (report, reports)) =
            (file.clone(), AtomicU64::new(0), mpsc::channel());
        poll_with(&table, &file, move || {
            // A pin that waits can call this waker again, and each such call holds a frame.
            if nested.fetch_add(1, SeqCst) < 4 {
                let block = next.fetch_add(37, SeqCst) % 100;
                let page = own_file.pool().pin(own_file.page(block));
                let _ = report.send((block, page.map(|page| page.to_vec())));
            }
            nested.fetch_sub(1, SeqCst);
        });
        reports.iter().for_each(|(block, bytes)| table.check(&bytes.unwrap(), block));
    });
}

#[test]
fn a_waker_holds_the_last_handles_of_the_pool() {
    /// Says when the pool has gone: a field is dropped after those before it.
    struct Last(#[allow(dead_code)] (File, Pool), #[allow(dead_code)] mpsc::Sender<()>);
    impl Wake for Last {
        fn wake(self: Arc<Self>) {}
    }
    let table = Table::new(20);
    for_every_engine(16, |builder| {
        for block in 0..20 {
            let pool = builder().build().unwrap();
            let (file, (alive, gone)) = (table.open(&pool), mpsc::channel());
            let mut stream = ReadStream::batch(&pool, wanted(&file, [block, (block + 9) % 20]));
            let waker = Waker::from(Arc::new(Last((file, pool), alive)));
            _ = stream.poll_advance(&mut Context::from_waker(&waker));
            drop((stream, waker));
            gone.recv().unwrap_err();
        }
    });
}
