//! The hits, and what each may write.

use std::{
    hint::black_box,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
    thread,
};

use bufmgr::{
    Client, File, FileOptions, Pool, Writable, WritePolicy,
    ahead::{Cursor, Guess},
    pageio::{Device, Simulator},
    pagestore::MemoryStore,
};

use super::watch::{Writes, watch};

const PAGE: usize = 512;
/// A page of the writable file that is changed all the time.
const BUSY: u64 = 3;

/// What one thread has.
struct User<'a> {
    fixed: &'a File,
    writable: &'a File<Writable>,
    lock: &'a Mutex<()>,
    client: Client,
    cursor: Cursor<Writable>,
}

fn now<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("a hit waits"),
    }
}

type Hit = fn(&mut User<'_>) -> u8;

/// Each kind of hit, the shared lines that it writes, and its atomic instructions.
const HITS: &[(&str, Hit, usize, usize)] = &[
    ("a mutex, to show that one is seen", |it| it.lock.lock().map_or(1, |_| 0), 1, 2),
    ("a client's pin", |it| it.client.pin(it.fixed.page(0)).unwrap()[0], 0, 1),
    ("a pin in a scope", |it| it.client.scope(|s| s.pin(it.fixed.page(0)).unwrap()[0]), 0, 1),
    (
        "a pin and its repeat",
        |it| [0, 0].map(|b| it.client.pin(it.fixed.page(b))).len() as u8,
        0,
        2,
    ),
    ("a try", |it| it.client.try_pin(it.fixed.page(0)).unwrap().unwrap()[0], 0, 1),
    ("a pin and a shared latch", |it| it.client.pin(it.writable.page(0)).unwrap().read()[0], 0, 1),
    ("a coupled descent of three levels", descend, 0, 3),
    ("an owned pin", |it| it.fixed.pool().pin(it.fixed.page(0)).unwrap()[0], 0, 3),
    ("a task's pin and shared latch", read_as_a_task, 0, 3),
    ("a stream's page and shared latch", read_by_cursor, 0, 1),
    ("a change", |it| change(&it.client.pin(it.writable.page(BUSY)).unwrap()), 1, 4),
    (
        "a change by an owned pin",
        |it| change(&it.fixed.pool().pin(it.writable.page(BUSY)).unwrap()),
        1,
        6,
    ),
];

fn descend(user: &mut User<'_>) -> u8 {
    let read = |block| user.client.pin(user.writable.page(block)).unwrap().into_read().unwrap();
    let mut page = read(0);
    for block in 1..3 {
        page = read(block + u64::from(page[0]));
    }
    page[0]
}

fn read_as_a_task(user: &mut User<'_>) -> u8 {
    let file = user.writable;
    now(async { file.pool().pin_async(file.page(0)).await.unwrap().read_async().await[0] })
}

fn read_by_cursor(user: &mut User<'_>) -> u8 {
    assert!(user.cursor.hit(user.writable.page(0), Guess::default()));
    user.cursor.lend().unwrap().read()[0]
}

/// It borrows the bytes mutably and writes none, so that only the pool's own lines count.
fn change(page: &bufmgr::Pinned<Writable>) -> u8 {
    black_box(&mut *page.write().unwrap())[0]
}

/// A hit on a quiet page writes no shared line, and a change writes only its frame's.
pub fn check() {
    // A simulated engine runs no thread.
    let engine = Arc::new(Simulator::new(Device::NVME));
    let pool = Pool::builder().page_size(PAGE).memory(64 * PAGE).engine(engine).build().unwrap();
    let store = |name| MemoryStore::new(name, [0; 4 * PAGE]);
    let fixed = &pool.attach(store("fixed"), FileOptions::read_only()).unwrap();
    let options = FileOptions::writable(WritePolicy::NoSteal { dirty_limit: 4 });
    let writable = &pool.attach(store("writable"), options).unwrap();
    let lock = &*Box::new(Mutex::new(()));

    // The threads take turns. These two are on a stack, so that one can wait without a fault.
    // The kernel writes to the main thread's own variables when it runs, so those are spared too.
    thread_local!(static MAIN: AtomicUsize = const { AtomicUsize::new(0) });
    let main_variables = MAIN.with(|it| it.as_ptr().addr());
    let (turn, stacks) = (AtomicUsize::new(0), [0, 0, main_variables].map(AtomicUsize::new));
    let run = |thread: usize| -> Vec<Writes> {
        let (client, cursor) = (pool.client(), Cursor::new(&pool));
        let mut user = Box::new(User { fixed, writable, lock, client, cursor });
        stacks[thread - 1].store((&raw const user).addr(), SeqCst);
        let await_turn = |wanted| {
            while turn.load(SeqCst) < wanted || stacks.iter().any(|it| it.load(SeqCst) == 0) {
                thread::yield_now();
            }
        };
        await_turn(thread);
        let stacks = stacks.each_ref().map(|it| it.load(SeqCst));
        // A panic must pass the turn on too.
        let writes = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let measure = |&(_, hit, ..): &(&str, Hit, usize, usize)| {
                (0..1000).for_each(|_| _ = hit(&mut user));
                // One pin in 32 of a changed page also counts down to its opening.
                let once = |_| watch(&stacks, || _ = black_box(hit(&mut user)));
                (0..3).map(once).min_by_key(|writes| writes.atomics).unwrap()
            };
            HITS.iter().map(measure).collect()
        }));
        turn.fetch_add(1, SeqCst);
        await_turn(3);
        writes.unwrap()
    };
    let (first, second) = thread::scope(|threads| {
        let [first, second] = [1, 2].map(|thread| threads.spawn(move || run(thread)));
        turn.store(1, SeqCst);
        while turn.load(SeqCst) < 3 {
            thread::yield_now();
        }
        (first.join().unwrap(), second.join().unwrap())
    });

    let found: Vec<_> = (HITS.iter().zip(first.iter().zip(&second)))
        .map(|(hit, (a, b))| (hit.0, a.lines.intersection(&b.lines).count(), a.atomics))
        .collect();
    let expected: Vec<_> =
        HITS.iter().map(|&(name, _, lines, atomics)| (name, lines, atomics)).collect();
    for (name, lines, atomics) in &found {
        println!("{name}: {lines} shared lines, {atomics} atomic instructions");
    }
    assert_eq!(found, expected);
}
