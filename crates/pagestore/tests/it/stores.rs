//! The conformance suite: our stores pass it, and faulty ones do not.

use std::{
    fs,
    sync::{Arc, Mutex, mpsc},
    thread,
};

use pagestore::{
    Direction, Error, Io, LayoutProblem, LocalFile, LocalOptions, MemoryStore, PageStore, Result,
    Segmented, StoreInfo, Transfer,
    conformance::{PAGE_SIZE, check},
    pageio::{EngineKind, File, Mode, OpenOptions},
};

#[test]
fn the_store_in_memory_conforms() {
    check(|bytes| MemoryStore::new("memory", bytes)).unwrap();
}

#[test]
fn segmented_stores_conform_unless_their_lengths_are_wrong() {
    let join = |segments: &mut dyn Iterator<Item = &[u8]>| {
        let mut stores = segments.map(|bytes| MemoryStore::new("segment", bytes));
        let segment_bytes = (25 * PAGE_SIZE as u64).try_into().unwrap();
        Segmented::new(stores.next().unwrap(), stores, segment_bytes)
    };
    check(|bytes| join(&mut bytes.chunks(25 * PAGE_SIZE).chain([&[][..]])).unwrap()).unwrap();
    let bytes = vec![0; 26 * PAGE_SIZE];
    for (pages, expected) in
        [([24, 1], LayoutProblem::ShortSegment), ([25, 26], LayoutProblem::LongSegment)]
    {
        let joined = join(&mut pages.iter().map(|pages| &bytes[..pages * PAGE_SIZE]));
        assert!(matches!(joined, Err(Error::Layout { problem, .. }) if problem == expected));
    }
}

#[test]
fn a_file_that_the_caller_has_opened_conforms_without_its_name_and_is_given_back() {
    let (io, root) = (Io::start(EngineKind::Auto).unwrap(), tempfile::tempdir().unwrap());
    let kept = Mutex::new(Vec::new());
    check(|bytes| {
        let path = root.path().join("lent");
        fs::write(&path, bytes).unwrap();
        let file = Arc::new(File::open(&path, OpenOptions::default()).unwrap());
        fs::remove_file(&path).unwrap();
        kept.lock().unwrap().push(file.clone());
        LocalFile::from_file(&io, file, PAGE_SIZE).unwrap()
    })
    .unwrap();
    io.shut_down();
    for file in kept.into_inner().unwrap() {
        Arc::into_inner(file).unwrap().into_std().try_lock().unwrap();
    }
}

#[test]
fn local_files_conform_on_every_engine_in_one_piece_and_in_segments() {
    for kind in EngineKind::built() {
        for (mode, segment_pages) in
            [(Mode::Read, None), (Mode::Write, None), (Mode::Write, Some(25))]
        {
            let (io, root) = (Io::start(kind).unwrap(), tempfile::tempdir().unwrap());
            let mut options = LocalOptions::new(PAGE_SIZE);
            (options.mode, options.segment_pages) = (mode, segment_pages);
            let make = |bytes: &[u8]| {
                let path = tempfile::tempdir_in(&root).unwrap().keep().join("pages");
                let mut segments = bytes.chunks(segment_pages.unwrap_or(1000) as usize * PAGE_SIZE);
                fs::write(&path, segments.next().unwrap_or_default()).unwrap();
                for (number, segment) in (1..).zip(segments) {
                    fs::write(path.with_added_extension(number.to_string()), segment).unwrap();
                }
                LocalFile::open(&io, path, options).unwrap()
            };
            check(make).unwrap_or_else(|failure| panic!("{kind}, {options:?}: {failure}"));
        }
    }
}

/// A store in memory whose transfers pass through `submit` first.
struct Wrapped<F> {
    inner: MemoryStore,
    submit: F,
}

impl<F: Fn(&MemoryStore, Transfer) + Send + Sync + 'static> PageStore for Wrapped<F> {
    fn info(&self) -> StoreInfo {
        self.inner.info()
    }

    fn length(&self) -> Result<u64> {
        self.inner.length()
    }

    fn submit(&self, transfers: Vec<Transfer>) {
        transfers.into_iter().for_each(|transfer| (self.submit)(&self.inner, transfer));
    }

    fn resize(&self, bytes: u64) -> Result<()> {
        self.inner.resize(bytes)
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }
}

fn broken_rule(submit: fn(&MemoryStore, Transfer)) -> String {
    let make = |bytes: &[u8]| Wrapped { inner: MemoryStore::new("faulty", bytes), submit };
    check(make).unwrap_err().to_string()
}

#[test]
fn a_store_may_complete_from_a_thread_of_its_own() {
    check(|bytes| {
        let (inner, (sender, transfers)) = (MemoryStore::new("threaded", bytes), mpsc::channel());
        let served = inner.clone();
        thread::spawn(move || transfers.into_iter().for_each(|transfer| served.run(transfer)));
        Wrapped { inner, submit: move |_: &MemoryStore, transfer| sender.send(transfer).unwrap() }
    })
    .unwrap();
}

#[test]
fn the_suite_names_what_a_faulty_store_does_wrong() {
    assert!(broken_rule(|_, transfer| drop(transfer)).contains("dropped the transfer"));

    let reads_past_the_end = broken_rule(|inner, transfer| {
        let len = transfer.len();
        inner.run(transfer.then(move |transfer, _| transfer.complete(Ok(len))));
    });
    assert!(reads_past_the_end.contains("empty store"), "{reads_past_the_end}");

    let fills_one_part = broken_rule(|inner, transfer| {
        inner.run(transfer.then(|mut transfer, result| {
            transfer.parts_mut().skip(1).for_each(|part| part.fill(0));
            transfer.complete(result);
        }));
    });
    assert!(fills_one_part.contains("other bytes"), "{fills_one_part}");

    let loses_writes =
        broken_rule(|inner, transfer| match (transfer.direction(), transfer.len()) {
            (Direction::Write, len) => transfer.complete(Ok(len)),
            (Direction::Read, _) => inner.run(transfer),
        });
    assert!(loses_writes.contains("a write changes its own bytes"), "{loses_writes}");
}
