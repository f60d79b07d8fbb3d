//! Pins and latches in async tasks.

use std::{
    pin::pin,
    sync::{Arc, mpsc},
    task::{Context, Wake, Waker},
    thread::{self, ThreadId},
    time::Duration,
};

use bufmgr::{Error, WritePolicy};

use crate::rig::*;

fn one_thread() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().build().unwrap()
}

#[test]
fn many_tasks_read_and_write_through_a_tiny_pool() {
    let many_threads =
        tokio::runtime::Builder::new_multi_thread().worker_threads(3).build().unwrap();
    for runtime in [one_thread(), many_threads] {
        let rig = Rig::real(8);
        let file = rig.writable("a", 200, WritePolicy::Steal);
        let spawn = |task: u64| {
            let file = file.clone();
            runtime.spawn(async move {
                for block in (task..200).step_by(50) {
                    let page = file.pool().pin_async(file.page(block)).await.unwrap();
                    assert_eq!(*page.read_async().await, page_of(block));
                    page.write_async().await.unwrap().copy_from_slice(&page_of(block + 1000));
                }
            })
        };
        for task in (0..50).map(spawn).collect::<Vec<_>>() {
            runtime.block_on(task).unwrap();
        }
        file.close().unwrap();
        assert_eq!(rig.on_disk("a"), pages(1000..1200));
    }
}

#[test]
fn a_task_waits_for_a_latch_without_blocking_its_holder() {
    let rig = Rig::new(2);
    let file = rig.writable("a", 1, WritePolicy::Steal);
    let page = rig.pool.pin(file.page(0)).unwrap();
    let runtime = one_thread();
    runtime.block_on(async {
        let mut bytes = page.write_async().await.unwrap();
        let other = page.clone();
        let reader = tokio::spawn(async move { other.read_async().await.to_vec() });
        tokio::task::yield_now().await;
        assert!(!reader.is_finished());
        bytes.copy_from_slice(&page_of(5));
        drop(bytes);
        assert_eq!(reader.await.unwrap(), page_of(5));
    });
}

#[test]
fn a_task_in_a_fully_pinned_pool_gets_an_error() {
    let rig = Rig::new(1);
    let file = rig.file("a", 2);
    let _held = rig.pool.pin(file.page(0)).unwrap();
    let error = one_thread().block_on(rig.pool.pin_async(file.page(1))).unwrap_err();
    assert!(
        matches!(error, Error::Exhausted { waited, .. } if waited >= Duration::from_millis(20))
    );
}

#[test]
fn a_dropped_future_leaves_no_pin() {
    let rig = Rig::real(4);
    let file =
        rig.pool.open(rig.write("a", &pages(0..50)), bufmgr::FileOptions::read_only()).unwrap();
    for block in 0..50 {
        let _ = pin!(rig.pool.pin_async(file.page(block)))
            .poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(rig.pool.usage().pinned, 0);
    }
    touch(&file, 0..50);
}

#[test]
fn a_frame_that_comes_free_wakes_the_first_task_and_the_rest_only_if_that_leaves_it() {
    struct Task(mpsc::Sender<ThreadId>);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(thread::current().id());
        }
    }
    let rig = Rig::real(1);
    let file = rig.file("a", 101);
    let held = rig.pool.pin(file.page(0)).unwrap();
    let (sender, wakings) = mpsc::channel();
    let mut tasks: Vec<_> =
        (1..=100).map(|it| Box::pin(rig.pool.pin_async(file.page(it)))).collect();
    for task in &mut tasks {
        let waker = Arc::new(Task(sender.clone())).into();
        assert!(task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
    drop(held);
    // None is polled again. Their own deadlines are 20 s away.
    let woken_by = (0..100).map(|_| wakings.recv_timeout(Duration::from_secs(15)).unwrap());
    assert_eq!(woken_by.filter(|&id| id == thread::current().id()).count(), 1);
}

#[test]
fn a_task_that_waits_for_a_frame_is_woken_when_another_reads_its_page() {
    let rig = Rig::real(2);
    let file = rig.file("a", 40);
    let [first, second] = [0, 1].map(|block| rig.pool.pin(file.page(block)).unwrap());
    let pin = |block| {
        let file = file.clone();
        async move { file.pool().pin_async(file.page(block)).await.unwrap() }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let keeper = runtime.spawn(pin(10));
    for other in (20..40).map(pin) {
        runtime.spawn(async { drop(other.await) });
    }
    let last = runtime.spawn(pin(10));
    runtime.spawn(async { drop(first) });
    // Its own deadline is 20 s away.
    let patiently = async { tokio::time::timeout(Duration::from_secs(15), last).await };
    assert_eq!(runtime.block_on(patiently).unwrap().unwrap()[..], page_of(10));
    drop((keeper, second));
}

#[test]
fn a_writer_that_gives_up_lets_in_all_the_readers_behind_it() {
    for has_had_its_turn in [true, false] {
        let rig = Rig::new(1);
        let file = rig.writable("a", 1, WritePolicy::Steal);
        let page = rig.pool.pin(file.page(0)).unwrap();
        let latch = page.write().unwrap();
        // If this reader is ahead of the writer, it takes the turn.
        let mut first = pin!(page.read_async());
        if !has_had_its_turn {
            assert!(poll_once(first.as_mut(), Waker::noop()).is_pending());
        }
        let mut writer = Box::pin(page.write_async());
        assert!(poll_once(writer.as_mut(), Waker::noop()).is_pending());
        let (sender, wakings) = mpsc::channel();
        let waker = waker_of(move || _ = sender.send(thread::current().id()));
        let mut readers = [(); 3].map(|()| Box::pin(page.read_async()));
        assert!(readers.iter_mut().all(|reader| poll_once(reader.as_mut(), &waker).is_pending()));
        drop(latch);
        let held = (!has_had_its_turn).then(|| poll_once(first.as_mut(), Waker::noop()));
        assert!(held.as_ref().is_none_or(|held| held.is_ready()));
        drop(writer);
        // The timer wakes them all, on its own thread, only if a woken task stays away.
        let woken_by: Vec<_> = wakings.try_iter().collect();
        assert!(woken_by.len() == 3 || woken_by.iter().any(|&it| it != thread::current().id()));
    }
}
