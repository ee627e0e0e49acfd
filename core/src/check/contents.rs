//! What is known of the bytes in one mapping: where they came from, and whether they went back.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::ranges::Ranges;
use super::{ByteSet, Memory};
use crate::HostAddr;

/// What a new mapping is filled with. It is a huge negative number of any type, and no address.
pub(super) const POISON: u8 = 0xFB;

/// Larger mappings are not filled, since that would use memory which the program may never touch.
const MAX_POISONED: usize = 256 << 20;

const CHUNK: usize = 4096;

#[derive(Debug)]
pub(super) struct Contents {
    pub(super) host: HostAddr,
    pub(super) device: Range<usize>,
    /// What both sides held at the last copy. Where they are not `agreed`, it has what the host held
    /// when a kernel first reached the mapping. It is empty until either.
    snapshot: Vec<u8>,
    pub(super) agreed: Ranges,
    /// Where a copy has replaced the poison.
    pub(super) filled: Ranges,
    /// Whether what is not `filled` holds poison until a kernel writes it.
    pub(super) is_poisoned: bool,
    /// The host's change was found to differ from the device's bytes, which may be slow to ask for.
    has_diverged: bool,
    has_seen_host: bool,
    pub(super) was_sent: bool,
    pub(super) was_fetched: bool,
    /// A kernel is known to have written to it.
    pub(super) is_written: bool,
    /// A kernel has read what an earlier one wrote, and left it alone.
    pub(super) is_input: bool,
    /// Where the pointers that have been attached in it point, by their offsets.
    pub(super) pointees: BTreeMap<usize, usize>,
    /// How often it has been watched in vain for a read of its poison.
    pub(super) vain_watches: u8,
}

impl Contents {
    pub(super) fn new(host: HostAddr, device: Range<usize>) -> Self {
        Self {
            host,
            device,
            snapshot: Vec::new(),
            agreed: Ranges::default(),
            filled: Ranges::default(),
            is_poisoned: false,
            has_diverged: false,
            has_seen_host: false,
            was_sent: false,
            was_fetched: false,
            is_written: false,
            is_input: false,
            pointees: BTreeMap::new(),
            vain_watches: 0,
        }
    }

    pub(super) fn poison(&mut self, memory: &impl Memory) {
        self.is_poisoned = self.device.len() <= MAX_POISONED;
        if self.is_poisoned {
            memory.paint(self.device.clone(), &|bytes| bytes.fill(POISON));
        }
    }

    /// Records that both sides hold `bytes` at `offset`.
    pub(super) fn agree(&mut self, offset: usize, bytes: &[u8]) {
        let range = offset..offset + bytes.len();
        if self.snapshot.is_empty() {
            self.snapshot = alloc::vec![0; self.device.len()];
        }
        self.snapshot[range.clone()].copy_from_slice(bytes);
        self.agreed.insert(range);
        self.has_diverged = false;
    }

    /// A kernel is about to run that can reach it.
    pub(super) fn reach(&mut self, memory: &impl Memory) {
        if self.is_poisoned && !core::mem::replace(&mut self.has_seen_host, true) {
            let len: usize = self.device.len();
            self.snapshot.resize(len, 0);
            for gap in self.agreed.gaps(len) {
                memory.read_host(self.host.plus(gap.start), &mut self.snapshot[gap]);
            }
        }
    }

    /// The bytes that kernels have changed, and the host has the old values of.
    pub(super) fn unfetched(&self, memory: &impl Memory) -> ByteSet {
        let (mut set, mut host) = (ByteSet::default(), [0; CHUNK]);
        let agreed = self.agreed.iter().map(|range| (range, false));
        let unfilled = self.poisoned_gaps().filter(|_| self.has_seen_host).map(|gap| (gap, true));

        for (Range { start, end }, is_poisoned) in agreed.chain(unfilled) {
            for offsets in (start..end).step_by(CHUNK).map(|at| at..end.min(at + CHUNK)) {
                let (host, seen) = (&mut host[..offsets.len()], &self.snapshot[offsets.clone()]);
                let Some(device) = memory.device(self.on_device(&offsets)) else { return set };
                if *device != *seen && memory.read_host(self.host.plus(offsets.start), host) {
                    let is_result = |index: usize| !is_poisoned || device[index] != POISON;
                    set.add_unfetched(offsets.start, [host, seen, &device], is_result);
                }
            }
        }
        set
    }

    fn on_device(&self, offsets: &Range<usize>) -> Range<usize> {
        self.device.start + offsets.start..self.device.start + offsets.end
    }

    /// Whether the host has changed bytes since they were copied, to other values than the device's.
    #[inline]
    pub(super) fn is_stale(&mut self, memory: &impl Memory) -> bool {
        let has_changed = |offsets: &Range<usize>| {
            memory.host_differs(self.host.plus(offsets.start), &self.snapshot[offsets.clone()])
        };
        let has_diverged = |offsets: Range<usize>| {
            let theirs = memory.device(self.on_device(&offsets));
            theirs.is_some_and(|theirs| memory.host_differs(self.host.plus(offsets.start), &theirs))
        };
        self.has_diverged = self.agreed.iter().filter(has_changed).any(|Range { start, end }| {
            let chunks = (start..end).step_by(CHUNK).map(|at| at..end.min(at + CHUNK));
            self.has_diverged || chunks.filter(has_changed).any(has_diverged)
        });
        self.has_diverged
    }

    /// Whether the host has changed any of these few bytes since they were copied.
    pub(super) fn has_changed_at(&self, offsets: Range<usize>, memory: &impl Memory) -> bool {
        let mut copied = offsets.filter(|&at| self.agreed.contains(at));
        copied.any(|at| memory.host_differs(self.host.plus(at), &self.snapshot[at..=at]))
    }

    fn poisoned_gaps(&self) -> impl Iterator<Item = Range<usize>> {
        self.filled.gaps(self.device.len()).filter(|_| self.is_poisoned)
    }

    /// Whether poison is left at either end, or in the middle, of something that no copy filled.
    #[inline]
    pub(super) fn may_be_unfilled(&self, memory: &impl Memory) -> bool {
        self.poisoned_gaps().any(|gap| {
            [gap.start, gap.start.midpoint(gap.end), gap.end - 1].into_iter().any(|at| {
                memory.device(self.on_device(&(at..at + 1))).is_some_and(|byte| *byte == [POISON])
            })
        })
    }

    /// Whether a kernel has changed any of it.
    pub(super) fn has_results(&mut self, memory: &impl Memory) -> bool {
        let differs = |offsets: Range<usize>| {
            let theirs = memory.device(self.on_device(&offsets));
            theirs.is_some_and(|theirs| *theirs != self.snapshot[offsets])
        };
        let is_overwritten = |gap: Range<usize>| {
            memory.device(self.on_device(&gap)).is_some_and(|bytes| {
                bytes.chunks(CHUNK).any(|chunk| *chunk != [POISON; CHUNK][..chunk.len()])
            })
        };
        self.is_written = self.is_written
            || self.agreed.iter().any(differs)
            || self.poisoned_gaps().any(is_overwritten);
        self.is_written
    }
}
