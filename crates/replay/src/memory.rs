//! Growing a list without being killed for it.
//!
//! Linux grants more memory than it has, and ends the process when that memory is touched. So an
//! allocation that succeeds proves little, and the list asks first.

use bufmgr::{EngineKind, Error, Pool};

/// A list grows by a quarter at a time, so that little of what it asks for goes unused.
const GROWTH_DIVISOR: usize = 4;
/// Lists up to this size are too small to be worth asking about.
const SMALL_LIST_BYTES: usize = 4 << 20;

/// Memory has no room for a longer list.
pub(crate) struct NoRoom;

/// Makes room for more blocks. The list never takes more than half of the machine's free memory.
pub(crate) fn grow(blocks: &mut Vec<u64>) -> Result<(), NoRoom> {
    let more = (blocks.len() / GROWTH_DIVISOR).max(1024);
    let (held_bytes, more_bytes) = (size_of_val(&blocks[..]), more * size_of::<u64>());
    if held_bytes > SMALL_LIST_BYTES {
        let machine_has_room = free_bytes().is_none_or(|free| held_bytes + 2 * more_bytes <= free);
        if !machine_has_room || !container_has_room(more_bytes) {
            return Err(NoRoom);
        }
    }
    blocks.try_reserve_exact(more).map_err(|_| NoRoom)
}

fn free_bytes() -> Option<usize> {
    let figures = std::fs::read_to_string("/proc/meminfo").ok()?;
    let free = figures.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    free.trim().strip_suffix(" kB")?.parse::<usize>().ok()?.checked_mul(1024)
}

/// A pool is refused unless it fits in the process's control group, beside what is in use and what
/// other pools may yet touch. That is the question here too, and an unused pool costs little.
fn container_has_room(bytes: usize) -> bool {
    let pool = Pool::builder().page_size(64 << 10).memory(bytes).io(EngineKind::Sync).build();
    !matches!(pool, Err(Error::MemoryLimit { .. }))
}
