//! Counting the launches of a short kernel without timing each.
//!
//! Two readings of the clock take as long as a warm launch. So once a thread has seen a kernel be
//! short many times in a row, it times only a sample, until a launch is long again.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_core::HostAddr;

/// In nanoseconds. Timing a longer kernel adds little to it.
pub(super) const SHORT: u64 = 20_000;
const SHORT_LAUNCHES_BEFORE_SAMPLING: u32 = 256;
/// The gap between samples is this and up to as many again, so that it follows no loop's period.
const LEAST_GAP: u64 = 512;
const SLOTS: usize = 64;

/// Written by one thread, on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub(super) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    kernel: HostAddr,
    device: usize,
    epoch: u64,
}

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Slot {
    key: Key,
    short_in_a_row: u32,
    /// A launch with more iterations than any that was short may be long.
    most_iterations: u64,
    /// Launches go untimed until the counter reaches the number.
    untimed: Option<(&'static Counter, u64)>,
}

impl Slot {
    const fn new(key: Key) -> Self {
        Self { key, short_in_a_row: 0, most_iterations: 0, untimed: None }
    }
}

static EPOCH: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static HOT: [Cell<Slot>; SLOTS] = const {
        [const { Cell::new(Slot::new(Key { kernel: HostAddr(0), device: 0, epoch: 0 })) }; _]
    };
}

/// Empties every thread's slots: a kernel's address may come back as another's, or a new watcher
/// may want every launch.
pub(crate) fn forget() {
    EPOCH.fetch_add(1, Ordering::Relaxed);
}

#[inline(always)]
fn with_slot<T>(kernel: HostAddr, device: usize, work: impl FnOnce(&Cell<Slot>, Key) -> T) -> T {
    let key = Key { kernel, device, epoch: EPOCH.load(Ordering::Relaxed) };
    // A compiler puts a file's keys in consecutive bytes.
    HOT.with(|slots| work(&slots[(kernel.0 ^ kernel.0 >> 12 ^ device << 4) % SLOTS], key))
}

/// Counts the launch and says so, unless it is to be timed.
#[inline(always)]
pub(crate) fn count_untimed(kernel: HostAddr, device: usize, trip_count: u64) -> bool {
    with_slot(kernel, device, |slot, key| {
        let slot = slot.get();
        let Some((counter, until)) = slot.untimed else { return false };
        let count = counter.get();
        let is_untimed = slot.key == key && trip_count <= slot.most_iterations && count < until;
        if is_untimed {
            counter.0.store(count + 1, Ordering::Relaxed);
        }
        is_untimed
    })
}

/// `counter` gives this thread's counter for the kernel.
pub(super) fn note_timed(
    kernel: HostAddr,
    device: usize,
    trip_count: u64,
    nanoseconds: u64,
    counter: impl FnOnce() -> &'static Counter,
) {
    with_slot(kernel, device, |cell, key| {
        if nanoseconds >= SHORT {
            return cell.set(Slot::new(key));
        }
        let mut slot = Some(cell.get()).filter(|slot| slot.key == key).unwrap_or(Slot::new(key));
        slot.short_in_a_row = slot.short_in_a_row.saturating_add(1);
        slot.most_iterations = slot.most_iterations.max(trip_count);
        if slot.short_in_a_row >= SHORT_LAUNCHES_BEFORE_SAMPLING {
            let counter = slot.untimed.map_or_else(counter, |(counter, _)| counter);
            slot.untimed = Some((counter, counter.get() + LEAST_GAP + nanoseconds % LEAST_GAP));
        }
        cell.set(slot);
    });
}
