//! Syncing many files at once.

use std::{
    collections::VecDeque,
    panic::{self, AssertUnwindSafe},
    sync::mpsc,
    thread,
};

use pagestore::Io;

use crate::{
    error::Result,
    files::StoredFile,
    sync::{
        Arc,
        unmodelled::{Mutex, lock},
    },
};

/// Enough to fill a network disk's queue, and few enough for a thread each.
const SYNCS_AT_ONCE: usize = 32;

/// The files that nobody has begun to sync, with their places in the caller's list.
type Queue = Mutex<VecDeque<(usize, Arc<StoredFile>)>>;
type Outcome = (usize, thread::Result<Result<()>>);

/// Syncs each of `files`, and gives the outcomes in their order.
///
/// A sync blocks, so threads of the pool's take part. In virtual time there are none, and a store
/// overlaps its syncs by beginning each before it is asked to finish it.
pub(crate) fn sync_files(io: &Io, files: Vec<Arc<StoredFile>>) -> Vec<Result<()>> {
    let count = files.len();
    files.iter().take(SYNCS_AT_ONCE).for_each(|file| file.begin_sync());
    let helpers = files.iter().filter(|file| file.is_unsynced()).count().min(SYNCS_AT_ONCE);
    let queue = Arc::new(Mutex::new(files.into_iter().enumerate().collect()));
    let (report, reports) = mpsc::channel();
    for _ in 1..helpers {
        let (queue, report) = (queue.clone(), report.clone());
        io.in_background(move || work_through(&queue, &report));
    }
    // This thread takes part too, so it waits only for syncs that have begun.
    work_through(&queue, &report);
    let mut outcomes: Vec<Outcome> = reports.iter().take(count).collect();
    outcomes.sort_unstable_by_key(|&(place, _)| place);
    outcomes.into_iter().map(|(_, it)| it.unwrap_or_else(|it| panic::resume_unwind(it))).collect()
}

fn work_through(queue: &Queue, report: &mpsc::Sender<Outcome>) {
    loop {
        let mut waiting = lock(queue);
        let later = waiting.get(SYNCS_AT_ONCE).map(|(_, file)| file.clone());
        let Some((place, file)) = waiting.pop_front() else { return };
        drop(waiting);
        let outcome = panic::catch_unwind(AssertUnwindSafe(move || {
            later.inspect(|file| file.begin_sync());
            file.sync()
        }));
        let _ = report.send((place, outcome));
    }
}
