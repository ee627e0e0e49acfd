//! Telling a process from its ancestors without a system call.

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use super::handlers;
use crate::memory::page_size;

/// The word that holds this process's number, or null before first use. A `fork` clears the word.
static CURRENT: AtomicPtr<AtomicU32> = AtomicPtr::new(ptr::null_mut());

/// The highest number that this process or an ancestor has taken.
static HIGHEST: AtomicU32 = AtomicU32::new(0);

/// One process in a line of forks. It means something only in the shared object that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Generation(u32);

impl Generation {
    /// This process's, which differs from those of all its ancestors.
    #[inline]
    pub fn current() -> Self {
        match word().map_or(0, |word| word.load(Ordering::Relaxed)) {
            0 => Self::begin(),
            number => Self(number),
        }
    }

    /// Whether it was taken in this process. A signal handler may ask.
    #[inline]
    pub fn is_current(self) -> bool {
        self == Self::current()
    }

    /// A number that stands for it, and is never 0.
    #[inline]
    pub fn number(self) -> u32 {
        self.0
    }

    #[cold]
    fn begin() -> Self {
        let word: &AtomicU32 = word().unwrap_or_else(make_word);
        let next: u32 = HIGHEST.fetch_add(1, Ordering::AcqRel) + 1;
        let race = word.compare_exchange(0, next, Ordering::AcqRel, Ordering::Acquire);
        Self(race.err().unwrap_or(next))
    }
}

impl Default for Generation {
    fn default() -> Self {
        Self::current()
    }
}

#[inline]
fn word() -> Option<&'static AtomicU32> {
    // SAFETY: the pointer is null, or to a word that is never freed.
    unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
}

/// The kernel clears this page in a child, even after a `fork` that runs no handlers or that began before
/// they were registered. Where it cannot, the handler does.
fn make_word() -> &'static AtomicU32 {
    static FALLBACK: AtomicU32 = AtomicU32::new(0);
    handlers::register();

    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the mapping is new, and the advice is for it alone.
    let page = unsafe {
        mm::mmap_anonymous(ptr::null_mut(), page_size(), access, MapFlags::PRIVATE)
            .inspect(|&page| _ = mm::madvise(page, page_size(), Advice::LinuxWipeOnFork))
    };
    let made: *mut AtomicU32 = page.map_or((&raw const FALLBACK).cast_mut(), |page| page.cast());

    let race = CURRENT.compare_exchange(ptr::null_mut(), made, Ordering::AcqRel, Ordering::Acquire);
    if let (Err(_), Ok(page)) = (race, page) {
        // SAFETY: the page lost the race, so no one else has it.
        let _ = unsafe { mm::munmap(page, page_size()) };
    }
    // SAFETY: the word that won is never freed.
    unsafe { &*race.err().unwrap_or(made) }
}

/// Makes the child take a new number.
pub(super) fn end() {
    if let Some(word) = word() {
        word.store(0, Ordering::Relaxed);
    }
}
