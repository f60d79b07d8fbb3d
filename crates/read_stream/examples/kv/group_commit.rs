//! Counts the syncs of threads that commit all the time.

use std::{
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

use bufmgr::{
    EngineKind, Pool,
    pageio::{Completion, Engine, EngineInfo, Operation, Request, Wait},
};

use crate::engine::log::Log;

const THREADS: usize = 16;
const ROUNDS: usize = 20;

#[derive(Default)]
struct Progress {
    /// How many records each thread has appended.
    appended: [usize; THREADS],
    /// The same at the end of each write. The next batch has those records, if none had them before.
    after_write: Vec<[usize; THREADS]>,
    syncs: usize,
    has_timed_out: bool,
}

/// A disk that is far slower than its threads: a write lasts until each thread that earlier batches
/// have served has appended its next record.
struct SlowDisk {
    engine: Arc<dyn Engine>,
    progress: Mutex<Progress>,
    moved: Condvar,
}

impl Engine for SlowDisk {
    fn info(&self) -> EngineInfo {
        self.engine.info()
    }

    fn submit(&self, requests: &mut Vec<Request>) {
        let count = |operation| requests.iter().filter(|it| it.operation() == operation).count();
        self.progress.lock().unwrap().syncs += count(Operation::Sync);
        if count(Operation::Write) > 0 {
            let progress = self.progress.lock().unwrap();
            let served = progress.after_write.iter().nth_back(1).copied().unwrap_or_default();
            let is_anyone_behind = |now: &mut Progress| {
                !now.has_timed_out
                    && now
                        .appended
                        .iter()
                        .zip(served)
                        .any(|(&count, old)| count == old && old < ROUNDS)
            };
            let patience = Duration::from_secs(20);
            let (mut progress, waited) =
                self.moved.wait_timeout_while(progress, patience, is_anyone_behind).unwrap();
            progress.has_timed_out |= waited.timed_out();
            let appended = progress.appended;
            progress.after_write.push(appended);
        }
        self.engine.submit(requests);
    }

    fn collect(&self, completions: &mut Vec<Completion>, wait: Wait) {
        self.engine.collect(completions, wait);
    }
}

#[test]
fn two_syncs_serve_every_thread_however_many_there_are() {
    let (engine, (progress, moved)) = (EngineKind::Sync.start().unwrap(), Default::default());
    let disk = Arc::new(SlowDisk { engine, progress, moved });
    let pool = Pool::builder().memory(1 << 20).engine(disk.clone()).build().unwrap();
    let dir = tempfile::tempdir().unwrap();
    let open = || Log::open(&pool, &dir.path().join("redo")).unwrap();
    let log = open();
    std::thread::scope(|threads| {
        for thread in 0..THREADS {
            let (log, disk) = (&log, &disk);
            threads.spawn(move || {
                for round in 1..=ROUNDS {
                    log.append_put(thread as u64, &[0; 8], 0, 0);
                    disk.progress.lock().unwrap().appended[thread] = round;
                    disk.moved.notify_all();
                    log.commit_page(thread as u64).unwrap();
                }
            });
        }
    });
    assert!(
        !disk.progress.lock().unwrap().has_timed_out,
        "a served commit waited for a later batch"
    );
    let syncs = disk.progress.lock().unwrap().syncs;
    // One is for the new file's name.
    assert!((ROUNDS..=2 * ROUNDS + 1).contains(&syncs), "{syncs} syncs");
    drop(log);
    let (log, mut records) = (open(), 0);
    log.replay(|_, _| {
        records += 1;
        Ok(())
    })
    .unwrap();
    assert_eq!(records, THREADS * ROUNDS);
}
