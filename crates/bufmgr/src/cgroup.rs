//! Keeping the process's pools within the memory limit of its control group.
//!
//! The kernel grants a mapping larger than that limit, and kills the process once it is touched. So
//! a pool is refused unless the group, and each group above it, has room for all of these:
//!
//! - what the group uses now and cannot reclaim;
//! - what the process's pools, the new one included, have yet to touch, and page tables for that;
//! - some headroom.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// The limits are read each time the pools' total passes a multiple of this, so that most small
/// pools are spared the look-up. It is also the least headroom, which covers those pools.
const CHECK_EVERY: u64 = 4 << 20;
/// Headroom is this fraction of the limit: room for stacks, the heap and the kernel's own needs.
const HEADROOM_DIVISOR: u64 = 32;
/// Those needs do not grow with the limit for ever.
const MAX_HEADROOM: u64 = 64 << 20;
/// Each page of 4 KiB takes an entry of 8 bytes. Huge pages keep such a table in reserve too.
const BYTES_PER_PAGE_TABLE_BYTE: u64 = 512;
/// Version 1 shows "no limit" as a number just under 2^63.
const UNLIMITED: u64 = 1 << 62;

/// The sum of the process's reservations. Relaxed, as it guards no data.
static RESERVED: AtomicU64 = AtomicU64::new(0);

/// A pool's share of the memory limit, until it is dropped.
#[derive(Debug, Default)]
pub(crate) struct Reservation {
    bytes: u64,
}

impl Reservation {
    /// Reserves `bytes`, or returns the limit that forbids it.
    pub(crate) fn take(bytes: usize) -> Result<Self, u64> {
        let mut reservation = Self::default();
        reservation.grow_to(bytes).map(|()| reservation)
    }

    /// Reserves at least `bytes`, all that a pool can come to touch, or returns the limit that
    /// forbids it and stays as it was.
    pub(crate) fn grow_to(&mut self, bytes: usize) -> Result<(), u64> {
        // Counted first, so that two pools being built at once see each other.
        let mut more = Self { bytes: (bytes as u64).saturating_sub(self.bytes) };
        let others = RESERVED.fetch_add(more.bytes, Relaxed);
        let total = others.saturating_add(more.bytes);
        if total / CHECK_EVERY > others / CHECK_EVERY {
            let read = |path| fs::read_to_string(path).unwrap_or_default();
            let groups = limited_groups(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
            check(&groups, total, || touched_by_pools(&read("/proc/self/smaps")).min(others))?;
        }
        self.bytes += std::mem::take(&mut more.bytes);
        Ok(())
    }

    /// Gives up what is past `bytes`.
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        let less = Self { bytes: self.bytes.saturating_sub(bytes as u64) };
        self.bytes -= less.bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.bytes, Relaxed);
    }
}

/// A control group that has a memory limit.
#[derive(Debug, PartialEq, Eq)]
struct Group {
    limit: u64,
    unreclaimable: u64,
}

impl Group {
    fn has_room_for(&self, untouched: u64) -> bool {
        let page_tables = untouched / BYTES_PER_PAGE_TABLE_BYTE;
        let headroom = (self.limit / HEADROOM_DIVISOR).clamp(CHECK_EVERY, MAX_HEADROOM);
        untouched.saturating_add(self.unreclaimable + page_tables + headroom) <= self.limit
    }
}

/// Fails with the lowest limit that pools of `reserved` bytes do not fit in. What they have
/// `touched` is already part of each group's use, and is slow to measure, so it is asked for last.
fn check(groups: &[Group], reserved: u64, touched: impl FnOnce() -> u64) -> Result<(), u64> {
    let exceeded = |untouched| {
        groups.iter().filter(|group| !group.has_room_for(untouched)).map(|group| group.limit).min()
    };
    exceeded(reserved).and_then(|_| exceeded(reserved - touched())).map_or(Ok(()), Err)
}

/// Where one version of control groups keeps its figures.
struct Version {
    mount: &'static str,
    limit_file: &'static str,
    /// The lines of `memory.stat` that count, for a group and those below it, memory that is
    /// neither page cache nor a cache of the kernel's. Files in tmpfs are on the `anon` lists.
    unreclaimable: &'static [&'static str],
}

const VERSION_1: Version = Version {
    mount: "memory",
    limit_file: "memory.limit_in_bytes",
    unreclaimable: &["total_active_anon", "total_inactive_anon", "total_unevictable"],
};

const VERSION_2: Version = Version {
    mount: "",
    limit_file: "memory.max",
    unreclaimable: &[
        "active_anon",
        "inactive_anon",
        "unevictable",
        "slab_unreclaimable",
        "kernel_stack",
        "pagetables",
        "sock",
    ],
};

impl Version {
    fn group_at(&self, directory: &Path) -> Option<Group> {
        let read = |file| fs::read_to_string(directory.join(file)).unwrap_or_default();
        let limit = read(self.limit_file).trim().parse().ok().filter(|&limit| limit < UNLIMITED)?;
        let unreclaimable = read("memory.stat")
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(name, _)| self.unreclaimable.contains(name))
            .filter_map(|(_, bytes)| bytes.parse::<u64>().ok())
            .sum();
        Some(Group { limit, unreclaimable })
    }
}

/// The groups that limit a process. `membership` has a line of `id:controllers:path` for each
/// hierarchy; version 2 names no controllers.
fn limited_groups(membership: &str, root: &Path) -> Vec<Group> {
    let hierarchies = membership.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let has_memory = controllers.split(',').any(|name| name == "memory");
        let version =
            if has_memory { &VERSION_1 } else { controllers.is_empty().then_some(&VERSION_2)? };
        let group_at = |group| version.group_at(&root.join(version.mount).join(group));
        Some(Path::new(path).ancestors().filter_map(group_at))
    });
    hierarchies.flatten().collect()
}

/// The bytes in use in the mappings of `smaps` that a fork drops (`dc`) or wipes (`wf`), as it does
/// those of pools and hardly any others.
fn touched_by_pools(smaps: &str) -> u64 {
    let (mut total_kib, mut mapping_kib) = (0, 0);
    for line in smaps.lines() {
        let mut words = line.split_whitespace();
        match words.next() {
            Some("Anonymous:") => {
                mapping_kib = words.next().and_then(|kib| kib.parse().ok()).unwrap_or(0)
            }
            Some("VmFlags:") if words.any(|flag| flag == "dc" || flag == "wf") => {
                total_kib += mapping_kib
            }
            _ => {}
        }
    }
    total_kib * 1024
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_group_and_its_ancestors_count_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("a/b/c/memory.max", "max"),
            ("a/b/memory.max", "3000"),
            ("a/b/memory.stat", "anon 70\nactive_anon 30\ninactive_anon 50\nactive_file 900"),
            ("a/memory.max", "5000"),
            ("memory/free/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/memory.limit_in_bytes", "4000"),
            ("memory/memory.stat", "active_anon 1\ntotal_active_anon 20\ntotal_cache 900"),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let of = |membership| limited_groups(membership, root.path());
        let group = |limit, unreclaimable| Group { limit, unreclaimable };
        assert_eq!(of("0::/a/b/c\n"), [group(3000, 80), group(5000, 0)]);
        assert_eq!(of("4:memory:/seen/from/outside\n1:cpu:/a\n0::/\n"), [group(4000, 20)]);
        assert_eq!(of("4:cpu,memory:/free\n"), [group(4000, 20)]);
        assert_eq!(of("0::/\n"), []);
    }

    #[test]
    fn pools_must_fit_beside_what_is_used_and_are_counted_once() {
        let fits = |used, reserved, touched| {
            let group = Group { limit: 256 * MIB, unreclaimable: used * MIB };
            check(&[group], reserved * MIB, || touched * MIB)
        };
        assert_eq!(fits(1, 240, 0), Ok(()));
        assert_eq!(fits(1, 250, 0), Err(256 * MIB));
        assert_eq!(fits(101, 200, 0), Err(256 * MIB));
        assert_eq!(fits(101, 200, 100), Ok(()));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_touched_part_of_a_pool_is_seen() {
        let mut memory = pageio::Buffer::zeroed(8 << 20);
        memory.parts_mut().for_each(|part| part.fill(1));
        assert!(touched_by_pools(&fs::read_to_string("/proc/self/smaps").unwrap()) >= 8 * MIB);
        let heap = "Anonymous: 8 kB\nVmFlags: rd wr\nAnonymous: 4 kB\nVmFlags: rd wf\n";
        assert_eq!(touched_by_pools(heap), 4096);
    }
}
