//! The real io_uring engine, with faults injected where it meets the kernel.

use super::*;
use crate::{
    Operation,
    request::MAX_STALLS,
    uring::{Kernel, Linux, Uring, setup},
};
use fastrand::Rng;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    io::{self, Write as _},
    os::fd::OwnedFd,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

type Hook<A, R> = Box<dyn Fn(A) -> R + Send + Sync>;

/// Stands before the real kernel. Each hook may leave its call alone.
struct Tampering {
    /// How many of the entries on offer to pass on, or an error number.
    submit: Hook<u32, Result<u32, i32>>,
    /// An error number to give instead of sleeping.
    wait: Hook<(), Option<i32>>,
    /// The result to report, given the operation and the real one.
    result: Hook<(Operation, i32), i32>,
}

impl Default for Tampering {
    fn default() -> Self {
        Self { submit: Box::new(Ok), wait: Box::new(|()| None), result: Box::new(|(_, real)| real) }
    }
}

impl Tampering {
    fn start(self, depth: u32) -> Arc<dyn Engine> {
        Arc::new(Uring::new(setup::ring(depth).unwrap(), self).unwrap())
    }
}

impl Kernel for Tampering {
    fn submit(&self, count: u32, enter: impl Fn(u32) -> io::Result<usize>) -> io::Result<usize> {
        enter((self.submit)(count).map_err(io::Error::from_raw_os_error)?)
    }

    fn wait(&self, enter: impl Fn() -> io::Result<usize>) -> io::Result<usize> {
        (self.wait)(()).map_or_else(enter, |errno| Err(io::Error::from_raw_os_error(errno)))
    }

    fn outcome(&self, request: &mut Request, real: i32) -> io::Result<usize> {
        let told = (self.result)((request.operation(), real));
        if request.operation() == Operation::Read && told != real {
            // What the kernel is said not to have read must be read again to come out right.
            let unread = request.window().flatten().skip(told.max(0) as usize);
            unread.for_each(|byte| *byte = 0xEE);
        }
        Linux.outcome(request, told)
    }
}

/// A ring of eight entries on which a third of all calls and completions go wrong, though not for good.
pub(super) fn unreliable(seed: u64) -> Arc<dyn Engine> {
    let dice = |stream: u64| Mutex::new(Rng::with_seed(seed * 3 + stream));
    let (submits, waits, results) = (dice(0), dice(1), dice(2));
    let submit = move |count| {
        let mut rng = submits.lock().unwrap();
        match rng.u8(..6) {
            0 => Err([libc::EINTR, libc::EAGAIN, libc::EBUSY, libc::ENOMEM][rng.usize(..4)]),
            1 => Ok(rng.u32(..count)),
            _ => Ok(count),
        }
    };
    let wait = move |()| [Some(libc::EINTR), None, None][waits.lock().unwrap().usize(..3)];
    let result = move |(_, real)| {
        let mut rng = results.lock().unwrap();
        match rng.u8(..6) {
            0 => -[libc::EINTR, libc::EAGAIN, libc::ECANCELED, libc::EFAULT][rng.usize(..4)],
            1 if real > 1 => rng.i32(1..real),
            _ => real,
        }
    };
    Tampering { submit: Box::new(submit), wait: Box::new(wait), result: Box::new(result) }.start(8)
}

/// A ring that takes three entries and then forbids every call, as a late seccomp filter would.
pub(super) fn retiring() -> Arc<dyn Engine> {
    let calls = AtomicUsize::new(0);
    let submit = move |_| if calls.fetch_add(1, Relaxed) < 3 { Ok(1) } else { Err(libc::EPERM) };
    let wait = Box::new(|()| Some(libc::EPERM));
    Tampering { submit: Box::new(submit), wait, ..Tampering::default() }.start(8)
}

fn reporting(result: impl Fn((Operation, i32)) -> i32 + Send + Sync + 'static) -> Arc<dyn Engine> {
    Tampering { result: Box::new(result), ..Tampering::default() }.start(8)
}

/// Fails the first completion with `errno`.
fn failing_once(errno: i32) -> Arc<dyn Engine> {
    let calls = AtomicUsize::new(0);
    reporting(move |(_, real)| if calls.fetch_add(1, Relaxed) == 0 { -errno } else { real })
}

/// A read that stays in the kernel until the writer is given a byte.
fn stuck_read(tag: u64) -> (Request, io::PipeWriter) {
    let (reader, writer) = io::pipe().unwrap();
    let reader = std::fs::File::from(OwnedFd::from(reader));
    let metadata = reader.metadata().unwrap();
    let file = File::new(
        crate::file::Descriptor::new(reader, false),
        "pipe".as_ref(),
        &metadata,
        Caching::Buffered,
    );
    (Request::read(Arc::new(file), 0, Buffer::zeroed(1), tag), writer)
}

#[test]
fn transfers_survive_failed_submits_and_short_completions() {
    let sample = Sample::new(40 * PAGE + 300);
    for seed in 0..40 {
        println!("seed {seed}");
        let engine = unreliable(seed);
        let file = sample.open(Mode::Write, [Caching::Auto, Caching::Buffered][seed as usize % 2]);
        let was_direct = file.is_direct();
        let same = filled(scattered(9), &sample.bytes[PAGE..]);
        run(&*engine, Request::write(file.clone(), PAGE as u64, same, 0)).result.unwrap();

        let offsets = (0..40).map(|page| page * PAGE as u64);
        let read = |(offset, buffer)| Request::read(file.clone(), offset, buffer, offset);
        engine.submit(&mut offsets.zip(carve(40, 5)).map(read).collect());
        for Finished { tag, result, bytes } in finish(&*engine, 40) {
            let rest = &sample.bytes[tag as usize..];
            assert!(bytes[..result.unwrap()] == rest[..rest.len().min(5 * PAGE)]);
        }
        assert_eq!(file.is_direct(), was_direct, "it resumed at an unaligned place");
        assert_eq!(engine.info().fallback, None);
    }
}

#[test]
fn retries_are_bounded() {
    let sample = Sample::new(PAGE);
    for errno in [libc::EINTR, libc::EAGAIN, libc::ECANCELED, libc::EFAULT] {
        let attempts = Arc::new(AtomicUsize::new(0));
        let counted = attempts.clone();
        let engine = reporting(move |_| {
            counted.fetch_add(1, Relaxed);
            -errno
        });
        let read = sample.page_reads(&sample.open(Mode::Read, Caching::Auto), 1).remove(0);
        assert_eq!(run(&*engine, read).errno(), Some(errno));
        assert_eq!(attempts.load(Relaxed), MAX_STALLS.into());
    }
}

#[test]
fn a_write_that_stops_moving_has_failed() {
    let sample = Sample::new(PAGE);
    let request = write(&sample.open(Mode::Write, Caching::Auto), 0, &[1; PAGE]);
    let error = run(&*reporting(|_| 0), request).result.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::WriteZero);
}

#[test]
fn real_failures_are_not_retried() {
    let sample = Sample::new(PAGE);
    let file = sample.open(Mode::Write, Caching::Auto);
    for errno in [libc::EIO, libc::ENOSPC] {
        assert_eq!(run(&*failing_once(errno), write(&file, 0, &[1; PAGE])).errno(), Some(errno));
    }
    let engine = failing_once(libc::EIO);
    for _ in 0..2 {
        assert_eq!(run(&*engine, Request::sync(file.clone(), 0)).errno(), Some(libc::EIO));
    }
}

#[test]
fn a_ring_that_keeps_refusing_is_retired_and_says_so() {
    let sample = Sample::new(64 * PAGE);
    let submit = Box::new(|_| Err(libc::EAGAIN));
    let engine = Tampering { submit, ..Tampering::default() }.start(8);
    engine.submit(&mut sample.page_reads(&sample.open(Mode::Read, Caching::Auto), 20));
    sample.check_page_reads(finish(&*engine, 20), 20);
    assert!(engine.info().to_string().contains("blocking calls"));
}

#[test]
fn a_read_cancelled_by_its_submitters_exit_is_reissued() {
    let engine = Tampering::default().start(8);
    let (read, mut writer) = stuck_read(0);
    let submitter = engine.clone();
    thread::spawn(move || submitter.submit(&mut vec![read])).join().unwrap();
    thread::sleep(Duration::from_millis(10));
    writer.write_all(b"x").unwrap();
    let read = finish(&*engine, 1).remove(0);
    assert_eq!((read.result.unwrap(), &read.bytes[..]), (1, &b"x"[..]));
}

#[test]
fn a_sleeping_collector_neither_blocks_a_submit_nor_misses_it() {
    let sample = Sample::new(PAGE);
    let (asleep, fell_asleep) = std::sync::mpsc::channel();
    let wait = Box::new(move |()| asleep.send(()).ok().and(None));
    let engine = Tampering { wait, ..Tampering::default() }.start(8);
    let (stuck, writer) = stuck_read(7);
    engine.submit(&mut vec![stuck]);
    thread::scope(|scope| {
        let collector = scope.spawn(|| finish(&*engine, 1));
        fell_asleep.recv().unwrap();
        engine.collect(&mut Vec::new(), Wait::No);
        engine.submit(&mut sample.page_reads(&sample.open(Mode::Read, Caching::Auto), 1));
        sample.check_page_reads(collector.join().unwrap(), 1);
    });
    drop(writer);
}

#[test]
fn a_drop_keeps_memory_until_the_kernel_is_done_with_it() {
    let (asleep, fell_asleep) = std::sync::mpsc::channel();
    let wait = Box::new(move |()| asleep.send(()).ok().and(None));
    let engine = Tampering { wait, ..Tampering::default() }.start(8);
    let (stuck, writer) = stuck_read(0);
    let held = Arc::downgrade(stuck.file());
    engine.submit(&mut vec![stuck]);
    let dropper = thread::spawn(move || drop(engine));
    fell_asleep.recv().expect("the drop waits");
    assert!(held.upgrade().is_some());
    drop(writer);
    dropper.join().unwrap();
    assert!(held.upgrade().is_none());
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

#[test]
fn a_batch_costs_one_system_call_and_no_allocation() {
    let sample = Sample::new(64 * PAGE);
    let file = sample.open(Mode::Read, Caching::Buffered);
    let calls = Arc::new(AtomicUsize::new(0));
    let (submits, waits) = (calls.clone(), calls.clone());
    let engine = Tampering {
        submit: Box::new(move |count| Ok(count).inspect(|_| _ = submits.fetch_add(1, Relaxed))),
        wait: Box::new(move |()| Some(waits.fetch_add(1, Relaxed)).and(None)),
        ..Tampering::default()
    }
    .start(256);
    let mut completions = Vec::with_capacity(200);
    for round in 0..2 {
        let mut requests = sample.page_reads(&file, 100);
        let before = ALLOCATIONS.get();
        engine.submit(&mut requests);
        while completions.len() < 100 * (round + 1) {
            engine.collect(&mut completions, Wait::No);
        }
        assert_eq!(calls.load(Relaxed), round + 1);
        assert!(round == 0 || ALLOCATIONS.get() == before);
    }
}

#[test]
fn a_low_memlock_limit_gives_a_smaller_ring() {
    let depth_within = |most| {
        let refusal = || Err(io::Error::from_raw_os_error(libc::ENOMEM));
        let ring =
            setup::largest(|depth| if depth > most { refusal() } else { setup::ring(depth) });
        ring.map(|ring| Uring::new(ring, Linux).unwrap().info().max_depth).ok()
    };
    assert_eq!([1000, 64, 63].map(depth_within), [Some(256), Some(64), None]);
}

#[test]
fn refusals_at_set_up_name_their_cause() {
    for (errno, word) in
        [(libc::EPERM, "policy"), (libc::ENOSYS, "sandbox"), (libc::ENOMEM, "memlock")]
    {
        let error = setup::explain(io::Error::from_raw_os_error(errno));
        assert!(error.to_string().contains(word) && error.raw_os_error() == Some(errno));
    }
}

#[test]
fn a_direct_transfer_that_is_not_supported_falls_back() {
    let sample = Sample::new(PAGE);
    let file = sample.open(Mode::Read, Caching::Direct);
    let read = sample.page_reads(&file, 1).remove(0);
    assert_eq!(run(&*failing_once(libc::EOPNOTSUPP), read).errno(), Some(libc::EOPNOTSUPP));

    let file = sample.open(Mode::Read, Caching::Auto);
    let read = sample.page_reads(&file, 1).remove(0);
    sample.check_page_reads(vec![run(&*failing_once(libc::EOPNOTSUPP), read)], 1);
    assert!(!file.is_direct());
}

/// The bytes that this thread has read from storage, which a worker's reads are not part of.
fn read_here() -> usize {
    let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("read_bytes: ")).unwrap().parse().unwrap()
}

#[test]
fn a_read_that_found_the_device_busy_is_retried_by_a_worker() {
    let (sample, engine) = (Sample::new(PAGE), failing_once(libc::EAGAIN));
    sample.evict();
    engine.submit(&mut sample.page_reads(&sample.open(Mode::Read, Caching::Direct), 1));
    let before_retry = read_here();
    sample.check_page_reads(finish(&*engine, 1), 1);
    assert_eq!(read_here(), before_retry);
}

#[test]
fn a_read_on_fuse_does_not_run_inside_the_submit() {
    let (sample, engine) = (Sample::new(64 * PAGE), Tampering::default().start(8));
    sample.evict();
    let mut file = Arc::into_inner(sample.open(Mode::Read, Caching::Auto)).unwrap();
    file.file_system = crate::sys::file::FileSystem::Fuse;
    let (mut requests, before) = (sample.page_reads(&Arc::new(file), 8), read_here());
    engine.submit(&mut requests);
    assert_eq!(read_here(), before);
    sample.check_page_reads(finish(&*engine, 8), 8);
}

#[test]
fn the_doorbell_ends_the_current_wait_or_else_the_next() {
    let engine = Tampering::default().start(8);
    let (stuck, writer) = stuck_read(0);
    engine.submit(&mut vec![stuck]);
    let (bell, mut completions) = (engine.doorbell().unwrap(), Vec::new());
    bell.ring();
    engine.collect(&mut completions, Wait::No);
    engine.collect(&mut completions, Wait::ForOne);

    // Each ring races with the collector's falling asleep. A lost one hangs the test.
    let (ask, asked) = std::sync::mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || asked.iter().for_each(|()| bell.ring()));
        for _ in 0..2000 {
            ask.send(()).unwrap();
            engine.collect(&mut completions, Wait::ForOne);
        }
        drop(ask);
    });
    assert!(completions.is_empty());
    drop(writer);
    engine.collect(&mut completions, Wait::ForOne);
    assert_eq!(completions.len(), 1);
}
