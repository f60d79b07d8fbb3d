//! A hand-written tokio-uring loop: direct reads at a fixed depth, consumed in order.

use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tokio_uring::buf::BoundedBuf;

use super::slots::slots;
use super::{Tuning, direct, extents};
use crate::data::probe_all;
use crate::{Sample, measure};

/// Times reading `blocks`.
pub fn read(path: &Path, blocks: &[u64], tuning: Tuning) -> Result<Sample> {
    let runtime = tokio_uring::Runtime::new(&tokio_uring::builder())?;
    let file = direct::open_to_read(path)?;
    let mut free = slots(tuning.depth, tuning.request_bytes)?;
    let mut extents = extents(blocks, tuning.request_bytes).into_iter();
    let scan = async {
        let file = Rc::new(tokio_uring::fs::File::from_std(file));
        let mut reads = VecDeque::new();
        let mut sum = 0;
        loop {
            while let Some(slot) = free.pop()
                && let Some(extent) = extents.next()
            {
                let (file, buffer) = (file.clone(), slot.slice(..extent.len));
                let read = async move { file.read_at(buffer, extent.offset).await };
                reads.push_back(tokio_uring::spawn(read));
            }
            let Some(read) = reads.pop_front() else { return Ok(sum) };
            let (len, buffer) = read.await?;
            ensure!(len? == buffer.len(), "a read was short");
            sum += probe_all(&buffer);
            free.push(buffer.into_inner());
        }
    };
    measure(|| runtime.block_on(scan))
}
