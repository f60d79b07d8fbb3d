//! What the tests share.

use std::path::PathBuf;
use std::sync::Arc;

use btree::*;
use bufmgr::pageio::{Device, Simulator};
use bufmgr::{Caching, Pool};
use heapam::*;

pub struct Rig {
    directory: tempfile::TempDir,
    pub pool: Pool,
}

pub const UNCHECKED: OpenOptions =
    OpenOptions { checksums: Checksums::Ignore, caching: Caching::Buffered };

impl Rig {
    pub fn new(frames: usize) -> Rig {
        let disk = Arc::new(Simulator::new(Device::NVME));
        let pool = Pool::builder().memory(frames * PAGE_SIZE).engine(disk).build().unwrap();
        Rig { directory: tempfile::tempdir().unwrap(), pool }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn builder(&self, keys: Vec<KeyColumn>, fill_percent: u8) -> BTreeBuilder {
        let options = LoadOptions::default().fill_percent(fill_percent).caching(Caching::Buffered);
        BTreeBuilder::create(
            self.path("index"),
            keys,
            options.engine(Arc::new(Simulator::new(Device::NVME))),
        )
        .unwrap()
    }

    /// Builds an index in which key `n` leads to [`tid`]`(n)`.
    pub fn build_counting(&self, entries: i32, fill_percent: u8) {
        let mut builder = self.builder(int_key(), fill_percent);
        (0..entries).for_each(|n| {
            builder.push(&[Value::Bytes(&n.to_le_bytes())], tid(n as usize)).unwrap()
        });
        builder.finish().unwrap();
    }

    pub fn open(&self, keys: Vec<KeyColumn>) -> BTree {
        let options = OpenOptions { checksums: Checksums::Verify, ..UNCHECKED };
        BTree::open(&self.pool, self.path("index"), keys, options).unwrap()
    }
}

pub fn int_key() -> Vec<KeyColumn> {
    vec![KeyColumn::new(Column::INT4, Compare::Signed)]
}

pub fn tid(row: usize) -> Tid {
    Tid::new((row / 200) as u32, (row % 200) as u16 + 1)
}

/// Gives `visit` each batch of `source` in `direction`.
pub fn each_batch<S: TidSource>(
    source: &mut S,
    direction: Direction,
    entries: usize,
    mut visit: impl FnMut(&S::Batch),
) -> Result<(), Error> {
    let mut last = None;
    loop {
        let mut batch = S::Batch::default();
        let request =
            BatchRequest { after: last.as_ref(), direction, urgency: Urgency::Now, entries };
        if source.read_batch(request, &mut batch)? == Supply::End {
            return Ok(());
        }
        visit(last.insert(batch));
    }
}

/// The tuple ids that look-ups of `ranges` find, each with the number of its range, and how they end.
pub fn looked_up(
    index: &BTree,
    ranges: Vec<KeyRange>,
    options: &ScanOptions,
) -> (Vec<(usize, Tid)>, Result<(), Error>) {
    let (mut found, mut source) = (Vec::new(), index.look_up(ranges.into_iter().zip(0..), options));
    let ended = each_batch(&mut source, Direction::Forward, 100, |batch| {
        found.extend(batch.tids().iter().enumerate().map(|(at, &tid)| (*batch.payload(at), tid)));
    });
    (found, ended)
}

/// The tuple ids of a range in the index's order, as a scan in `direction` finds them.
pub fn tids_in(index: &BTree, range: KeyRange, direction: Direction) -> Result<Vec<Tid>, Error> {
    let mut batches = Vec::new();
    let mut source = index.range(range, &ScanOptions::default())?;
    each_batch(&mut source, direction, 100, |batch| batches.push(batch.tids().to_vec()))?;
    if direction == Direction::Backward {
        batches.reverse();
    }
    Ok(batches.concat())
}
