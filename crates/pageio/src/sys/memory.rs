//! Mapping memory, and the sizes of the system's pages.

use super::{process::Process, setting};
use rustix::mm::{self, MapFlags, ProtFlags};
use std::{
    fs, io,
    ops::Range,
    path::PathBuf,
    ptr::{self, NonNull},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// What a forked child finds in place of a [`Mapping`](crate::Mapping). Systems other than Linux,
/// and sandboxes that refuse the advice, give it a copy instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterFork {
    /// Nothing is mapped there.
    Absent,
    /// The memory is there, and all zeros.
    Zeroed,
}

/// Advice that changes no byte.
#[derive(Clone, Copy)]
pub(crate) enum Advice {
    HugePages,
    NoHugePages,
    Populate,
}

/// A mapped range of addresses, which a drop unmaps.
#[derive(Debug)]
pub(crate) struct Region {
    start: NonNull<u8>,
    len: usize,
    /// Set if only this process has the range. A child may have mapped something else there.
    only_in: Option<Process>,
}

// SAFETY: a region is only a range of addresses; those who use its bytes do the synchronising.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// Zeroed memory. It is never shared with a child: open(2) warns that a fork during direct I/O
    /// can leave the data in the child's copy of a page.
    pub(crate) fn anonymous(len: usize, after_fork: AfterFork) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, access, MapFlags::PRIVATE) }?;
        Ok(Self::adopt(start.cast(), len, after_fork))
    }

    /// As `anonymous`, but only addresses: they count against no limit on memory until
    /// [`allow`](Self::allow) makes them usable.
    pub(crate) fn addresses(len: usize, after_fork: AfterFork) -> io::Result<Self> {
        let access = ProtFlags::empty();
        // SAFETY: as in `anonymous`.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, access, MapFlags::PRIVATE) }?;
        Ok(Self::adopt(start.cast(), len, after_fork))
    }

    /// Lets the bytes at `offsets` be read and written.
    pub(crate) fn allow(&self, offsets: Range<usize>) -> io::Result<()> {
        let Some(start) = self.address_of(&offsets) else { return Ok(()) };
        let access = mm::MprotectFlags::READ | mm::MprotectFlags::WRITE;
        // SAFETY: the range is ours, and this takes no access away.
        Ok(unsafe { mm::mprotect(start.cast(), offsets.len(), access) }?)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// One page of `file` that can be neither read nor written.
    pub(crate) fn inaccessible(file: &fs::File) -> io::Result<Self> {
        let (len, access) = (page_size(), ProtFlags::empty());
        // SAFETY: as in `anonymous`.
        let start = unsafe { mm::mmap(ptr::null_mut(), len, access, MapFlags::PRIVATE, file, 0) }?;
        Ok(Self::adopt(start.cast(), len, AfterFork::Absent))
    }

    fn adopt(start: *mut u8, len: usize, after_fork: AfterFork) -> Self {
        #[cfg(target_os = "linux")]
        {
            let advice = match after_fork {
                AfterFork::Absent => mm::Advice::LinuxDontFork,
                AfterFork::Zeroed => mm::Advice::LinuxWipeOnFork,
            };
            // SAFETY: the range is a new mapping, and the advice changes nothing in this process.
            let _ = unsafe { mm::madvise(start.cast(), len, advice) };
        }
        let only_in = (after_fork == AfterFork::Absent).then(Process::current);
        Self { start: NonNull::new(start).expect("mmap does not pick address 0"), len, only_in }
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// Gives advice on the bytes at `offsets`. A refusal costs only speed.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn advise(&self, offsets: Range<usize>, advice: Advice) {
        #[cfg(target_os = "linux")]
        if let Some(start) = self.address_of(&offsets) {
            let advice = match advice {
                Advice::HugePages => mm::Advice::LinuxHugepage,
                Advice::NoHugePages => mm::Advice::LinuxNoHugepage,
                Advice::Populate => mm::Advice::LinuxPopulateWrite,
            };
            // SAFETY: the range is ours, and none of these changes its contents.
            let _ = unsafe { mm::madvise(start.cast(), offsets.len(), advice) };
        }
    }

    /// Gives the memory at `offsets` back to the system.
    ///
    /// # Safety
    /// Nothing may use those bytes.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) unsafe fn discard(&self, offsets: Range<usize>) {
        #[cfg(target_os = "linux")]
        if let Some(start) = self.address_of(&offsets) {
            // SAFETY: the range is ours, and the caller vouches that it is unused.
            let _ = unsafe { mm::madvise(start.cast(), offsets.len(), mm::Advice::LinuxDontNeed) };
        }
    }

    /// Where `offsets` starts, unless it is empty or this process did not inherit it.
    fn address_of(&self, offsets: &Range<usize>) -> Option<*mut u8> {
        assert!(offsets.end <= self.len);
        (self.is_mapped() && !offsets.is_empty())
            .then(|| self.start.as_ptr().wrapping_add(offsets.start))
    }

    fn is_mapped(&self) -> bool {
        !self.only_in.is_some_and(Process::is_forked)
    }

    /// The kernel's name for the file that is mapped here. Reading the link needs no privilege,
    /// though following it does.
    pub(crate) fn file_name(&self) -> Option<PathBuf> {
        let start = self.start.addr().get();
        fs::read_link(format!("/proc/self/map_files/{start:x}-{:x}", start + self.len)).ok()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if self.is_mapped() {
            // SAFETY: the range is ours, and whatever points into it keeps `self` alive.
            let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
        }
    }
}

pub(crate) fn page_size() -> usize {
    rustix::param::page_size()
}

/// The most bytes that a mapping could be of use for: the machine's memory, and an eighth of the
/// process's addresses if those are limited.
pub(crate) fn useful_bytes() -> usize {
    // SAFETY: it has no preconditions.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    let memory = usize::try_from(pages).map_or(usize::MAX, |it| it.saturating_mul(page_size()));
    let addresses = rustix::process::getrlimit(rustix::process::Resource::As).current;
    memory.min(addresses.map_or(usize::MAX, |it| usize::try_from(it / 8).unwrap_or(usize::MAX)))
}

/// The size of a transparent huge page.
pub(crate) fn huge_page_size() -> usize {
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    remembered(&KNOWN, || {
        // Without sysfs: a huge page is what one page of 8-byte table entries maps.
        setting("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size")
            .filter(|size| size.is_power_of_two())
            .unwrap_or(page_size() / 8 * page_size())
    })
}

/// The most mappings that a process may have.
pub(crate) fn max_mappings() -> usize {
    const LINUX_DEFAULT: usize = 65_530;
    static KNOWN: AtomicUsize = AtomicUsize::new(0);
    remembered(&KNOWN, || setting("/proc/sys/vm/max_map_count").unwrap_or(LINUX_DEFAULT))
}

/// Like a `OnceLock`, but a fork cannot leave it locked. Relaxed, as it guards no other data.
fn remembered(known: &AtomicUsize, look_up: impl FnOnce() -> usize) -> usize {
    if known.load(Relaxed) == 0 {
        known.store(look_up(), Relaxed);
    }
    known.load(Relaxed)
}
