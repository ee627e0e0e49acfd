//! Counting the launches of a short kernel without timing each.
//!
//! Two readings of the clock take as long as a warm launch. So once a thread has seen a kernel be
//! short many times in a row, it times only a sample, until a launch is long again.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use offramp_core::HostAddr;
use offramp_system::fork::Generation;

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
struct SampleKey {
    kernel: HostAddr,
    device: usize,
    epoch: u64,
}

#[derive(Clone, Copy)]
#[repr(align(16))]
struct SampleSlot {
    key: SampleKey,
    short_in_a_row: u32,
    /// A launch with more iterations than any that was short may be long.
    most_iterations: u64,
    /// Launches go untimed until the counter reaches the number.
    untimed: Option<(&'static Counter, u64)>,
}

impl SampleSlot {
    const fn new(key: SampleKey) -> Self {
        Self { key, short_in_a_row: 0, most_iterations: 0, untimed: None }
    }
}

/// Epochs are unique in the process, since every sampler uses the same slots.
static NEXT_EPOCH: AtomicU32 = AtomicU32::new(1);

thread_local! {
    static HOT: [Cell<SampleSlot>; SLOTS] = const {
        [const { Cell::new(SampleSlot::new(SampleKey { kernel: HostAddr(0), device: 0, epoch: 0 })) }; _]
    };
}

pub(super) struct Sampler {
    epoch: AtomicU32,
}

impl Sampler {
    pub(super) fn new() -> Self {
        Self { epoch: NEXT_EPOCH.fetch_add(1, Ordering::Relaxed).into() }
    }

    /// Empties every thread's slots, since a kernel's address may come back as another's.
    pub(super) fn forget(&self) {
        self.epoch.store(NEXT_EPOCH.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
    }

    #[inline(always)]
    fn with_slot<T>(
        &self,
        kernel: HostAddr,
        device: usize,
        work: impl FnOnce(&Cell<SampleSlot>, SampleKey) -> T,
    ) -> T {
        // The child of a `fork` has counters of its own.
        let process = u64::from(Generation::current().number());
        let key = SampleKey {
            kernel,
            device,
            epoch: process << 32 | u64::from(self.epoch.load(Ordering::Relaxed)),
        };
        // A compiler puts a file's keys in consecutive bytes.
        HOT.with(|slots| work(&slots[(kernel.0 ^ kernel.0 >> 12 ^ device << 4) % SLOTS], key))
    }

    /// Counts the launch and says so, unless it is to be timed.
    #[inline(always)]
    pub(super) fn count_untimed(&self, kernel: HostAddr, device: usize, trip_count: u64) -> bool {
        self.with_slot(kernel, device, |slot, key| {
            let slot: SampleSlot = slot.get();
            let Some((counter, until)) = slot.untimed else { return false };
            let count: u64 = counter.get();
            let is_untimed = slot.key == key && trip_count <= slot.most_iterations && count < until;
            if is_untimed {
                counter.0.store(count + 1, Ordering::Relaxed);
            }
            is_untimed
        })
    }

    /// `counter` gives this thread's counter for the kernel.
    pub(super) fn note_timed(
        &self,
        kernel: HostAddr,
        device: usize,
        trip_count: u64,
        nanoseconds: u64,
        counter: impl FnOnce() -> &'static Counter,
    ) {
        self.with_slot(kernel, device, |cell, key| {
            if nanoseconds >= SHORT {
                return cell.set(SampleSlot::new(key));
            }

            let mut slot =
                Some(cell.get()).filter(|slot| slot.key == key).unwrap_or(SampleSlot::new(key));
            slot.short_in_a_row = slot.short_in_a_row.saturating_add(1);
            slot.most_iterations = slot.most_iterations.max(trip_count);
            if slot.short_in_a_row >= SHORT_LAUNCHES_BEFORE_SAMPLING {
                let counter = slot.untimed.map_or_else(counter, |(counter, _)| counter);
                slot.untimed = Some((counter, counter.get() + LEAST_GAP + nanoseconds % LEAST_GAP));
            }
            cell.set(slot);
        });
    }
}
