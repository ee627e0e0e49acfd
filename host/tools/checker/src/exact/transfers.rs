//! The host's blocks on a simulated device: their copies, and how they stand to the host's own bytes.

use std::ops::Range;
use std::ptr;

use offramp_core::check::races::{Cell, Stamp, Touch};
use offramp_core::check::shadow::follow_host;
use offramp_core::check::shadow::state::{CONSTANT, DIRTY, OPEN, QUIET, STALE, TWIN, UNFILLED};
use offramp_core::check::{ByteSet, Placement, Results, looks_like_an_address};
use offramp_plugin::table::Direction;
use offramp_system::{arch, memory};
use offramp_worker::Allocator;

use super::access::SPLIT;
use super::engine::{Carried, Engine};
use super::images::COPY_SITE;
use super::shadow::{GRANULE, STRETCH, bytes_at, cut, offset_of};

/// What a new block holds, so that a wrong answer is the same on each run.
const POISON: u8 = 0xFB;
const MAX_POISONED: usize = 256 << 20;

fn shift(range: &Range<usize>, by: usize) -> Range<usize> {
    range.start.wrapping_add(by)..range.end.wrapping_add(by)
}

/// How a copy stands to `nowait` regions that have not been waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Company {
    None,
    /// It may run while their kernels use the same bytes.
    Races,
    /// It begins or ends a mapping, which would have been shared with them in another schedule.
    Carries,
}

impl Engine {
    /// A block that `is_shared` with the host is known by the address of its bytes.
    pub(super) fn allocate_block(
        &mut self,
        device: usize,
        size: usize,
        is_shared: bool,
    ) -> Option<Placement> {
        let Placement { slot, section, .. } = self.arenas[device].allocate(size, is_shared)?;
        let real: usize = self.space.resolve(section.start);
        if size <= MAX_POISONED {
            // SAFETY: the block is new, and its bytes are always writable there.
            unsafe { ptr::with_exposed_provenance_mut::<u8>(real).write_bytes(POISON, size) };
        }

        let by: usize = if is_shared { self.space.distance() } else { 0 };
        let section: Range<usize> = shift(&section, by);
        // What the host writes to shared memory is not seen.
        self.open(section.clone(), if is_shared { OPEN } else { OPEN | UNFILLED });
        Some(Placement { slot: shift(&slot, by), open: section.clone(), section, is_guarded: true })
    }

    pub(super) fn release_block(&mut self, device: usize, address: usize) {
        let by: usize = if self.space.has(address) { 0 } else { self.space.distance() };
        let Some(released) = self.arenas[device].release(address.wrapping_sub(by)) else { return };
        let section: Range<usize> = released.placement.section;
        self.twins.extract_if(section.clone(), |_, _| true).for_each(drop);
        self.shadow.discard(shift(&section, by));
        if section.len() >= 1 << 20 {
            let real: *mut u8 = ptr::with_exposed_provenance_mut(self.space.resolve(section.start));
            // SAFETY: the block is free, and its bytes are private memory.
            unsafe { memory::zero(real, section.len()) };
        }
    }

    /// A mapping has the part of `block` from `start` on.
    pub(super) fn add_mapping(&mut self, block: Range<usize>, start: usize, host: Range<usize>) {
        self.shadow.close(block.start..start);
        self.shadow.close(start + host.len()..block.end);
        self.twins.insert(start, host);
    }

    /// A `declare target` variable starts with the same value on both sides, but for its pointers.
    pub(super) fn add_variable(&mut self, start: usize, host: Range<usize>) {
        self.shadow.each(start..start + host.len(), |chunk, first, offsets| {
            // SAFETY: the variable is in an image that has been loaded, and no kernel is running.
            let initial: &[u8] = unsafe { bytes_at(first, offsets.len()) };
            chunk.seen[offsets.clone()].copy_from_slice(initial);
            for (states, word) in chunk.states[offsets].chunks_mut(8).zip(initial.chunks(8)) {
                if !word.try_into().is_ok_and(looks_like_an_address) && states[0] & CONSTANT == 0 {
                    states.iter_mut().for_each(|state| *state |= TWIN);
                }
            }
        });
        self.twins.insert(start, host);
    }

    fn twin_of(&self, address: usize) -> Option<usize> {
        let (start, host) = self.twins.range(..=address).next_back()?;
        (address - start < host.len()).then(|| host.start + (address - start))
    }

    /// Looks at what the host has done to the stretches that hold `bytes`, once in each launch. So data that
    /// no kernel touches costs nothing. Says whether any state may have changed.
    pub(super) fn compare_with_host(&mut self, bytes: &Range<usize>) -> bool {
        let mut has_changed: bool = false;
        for part in cut(bytes.clone(), STRETCH) {
            let Some(chunk) = self.shadow.chunk(part.start) else { continue };
            let last: &mut u32 = &mut chunk.compared[offset_of(part.start) / STRETCH];
            if std::mem::replace(last, self.launch) == self.launch {
                continue;
            }

            let first: usize = part.start - part.start % STRETCH;
            let near = self.twins.range(..first + STRETCH).rev();
            for (&start, host) in near.take_while(|(start, host)| **start + host.len() > first) {
                self.used_twins.insert(start);
                let distance: usize = host.start.wrapping_sub(start);
                let common = start.max(first)..(start + host.len()).min(first + STRETCH);
                // The program may have freed what it has left mapped, and a page goes as a whole.
                for on_host in cut(shift(&common, distance), arch::MIN_PAGE_SIZE) {
                    let address: usize = on_host.start.wrapping_sub(distance);
                    let offsets = offset_of(address)..offset_of(address) + on_host.len();
                    // SAFETY: the checker's handler is installed as a device starts. What differs is readable.
                    unsafe {
                        if arch::differs_if_readable(on_host.start, &chunk.seen[offsets.clone()]) {
                            let device: &[u8] =
                                bytes_at(self.space.resolve(address), on_host.len());
                            let (states, seen) =
                                (&mut chunk.states[offsets.clone()], &mut chunk.seen[offsets]);
                            follow_host(
                                states,
                                seen,
                                bytes_at(on_host.start, on_host.len()),
                                device,
                            );
                            has_changed = true;
                        }
                    }
                }
            }
        }
        has_changed
    }

    /// # Safety
    /// The host must have its bytes, and the device's must have been checked.
    pub(super) unsafe fn transfer(
        &mut self,
        direction: Direction,
        [to, from, len]: [usize; 3],
        company: Company,
    ) {
        let (real_to, real_from) = (self.space.resolve(to), self.space.resolve(from));
        // SAFETY: the caller's promise.
        unsafe {
            ptr::with_exposed_provenance_mut::<u8>(real_to)
                .copy_from(ptr::with_exposed_provenance(real_from), len)
        };
        let (written, read) = (to..to + len, from..from + len);

        if company == Company::Races {
            let ends = [
                (direction != Direction::ToDevice, &read, Touch::READ),
                (direction != Direction::ToHost, &written, Touch::WRITE),
            ];
            for (_, bytes, touch) in ends.into_iter().filter(|(is_on_device, ..)| *is_on_device) {
                if self.shadow.state(bytes.start) & (OPEN | QUIET) == OPEN {
                    self.touch(COPY_SITE, bytes, touch);
                }
            }
        }

        match direction {
            Direction::ToDevice if self.twin_of(to) == Some(from) => {
                self.agree(written.clone(), UNFILLED);
                if company == Company::Carries {
                    self.carry_in(written, from);
                }
            }
            Direction::ToDevice => self.shadow.each(written, |chunk, _, offsets| {
                chunk.states[offsets]
                    .iter_mut()
                    .for_each(|it| *it &= !(UNFILLED | STALE | DIRTY | TWIN));
            }),
            Direction::ToHost if self.twin_of(from) == Some(to) => {
                self.agree(read.clone(), 0);
                if company == Company::Carries {
                    self.carry_out(read, to);
                }
            }
            Direction::ToHost => {}
            _ => {
                let is_mixed: bool = self.shadow.survey(read.clone()).1 & UNFILLED != 0;
                let unfilled: Vec<u8> =
                    read.filter(|_| is_mixed).map(|it| self.shadow.state(it) & UNFILLED).collect();
                self.shadow.each(written, |chunk, first, offsets| {
                    for (index, state) in chunk.states[offsets].iter_mut().enumerate() {
                        let copied: u8 = unfilled.get(first - to + index).copied().unwrap_or(0);
                        *state = *state & !(UNFILLED | STALE | DIRTY | TWIN) | copied;
                    }
                });
            }
        }
    }

    /// Both sides now hold the same in these bytes, which also lose the bits `ended`.
    fn agree(&mut self, bytes: Range<usize>, ended: u8) {
        let space = self.space;
        self.shadow.each(bytes, |chunk, first, offsets| {
            // SAFETY: a copy has just used these bytes.
            let device: &[u8] = unsafe { bytes_at(space.resolve(first), offsets.len()) };
            chunk.seen[offsets.clone()].copy_from_slice(device);
            chunk.states[offsets]
                .iter_mut()
                .for_each(|it| *it = *it & !(STALE | DIRTY | ended) | TWIN);
        });
    }

    fn carry_out(&mut self, bytes: Range<usize>, host: usize) {
        let mut cells: Vec<Cell> = Vec::new();
        self.shadow.each(bytes, |chunk, _, offsets| {
            let own = chunk.cells[offsets.start / GRANULE..offsets.end / GRANULE].iter();
            let write = |cell: &Cell| if cell.write == SPLIT { Stamp(0) } else { cell.write };
            cells.extend(own.map(|cell| Cell { write: write(cell), other: Stamp(0) }));
        });
        let end: usize = host + cells.len() * GRANULE;
        self.carried.retain(|it| it.host < host || it.host + it.cells.len() * GRANULE > end);
        self.carried.push(Carried { host, cells });
    }

    fn carry_in(&mut self, bytes: Range<usize>, host: usize) {
        for Carried { host: start, cells } in &self.carried {
            let common = host.max(*start)..(host + bytes.len()).min(start + cells.len() * GRANULE);
            for at in common.step_by(GRANULE) {
                let address: usize = bytes.start + (at - host);
                if let Some(chunk) = self.shadow.chunk(address) {
                    chunk.cells[offset_of(address) / GRANULE] = cells[(at - start) / GRANULE];
                }
            }
        }
    }

    /// The bytes of the mapping at `start` that kernels have changed, and the host has the old values of.
    pub(super) fn unfetched(&mut self, start: usize) -> ByteSet {
        let Some(host) = self.twins.get(&start).cloned() else { return ByteSet::default() };
        let (mut set, space) = (ByteSet::default(), self.space);
        for on_host in cut(host.clone(), arch::MIN_PAGE_SIZE) {
            let offset: usize = on_host.start - host.start;
            self.shadow.each(
                start + offset..start + offset + on_host.len(),
                |chunk, first, offsets| {
                    let states: &[u8] = &chunk.states[offsets.clone()];
                    let (twin, len) = (host.start + (first - start), states.len());
                    if states.iter().fold(0, |any, state| any | state) & DIRTY == 0
                        || !memory::is_mapped(twin)
                    {
                        return;
                    }
                    // SAFETY: both sides have these bytes.
                    let (device, now) =
                        unsafe { (bytes_at(space.resolve(first), len), bytes_at(twin, len)) };
                    let is_result = |index: usize| states[index] & (DIRTY | UNFILLED) == DIRTY;
                    set.add_unfetched(
                        first - start,
                        [now, &chunk.seen[offsets], device],
                        is_result,
                    );
                },
            );
        }
        set
    }

    /// What kernels have left in the mapping at `start` since it was last copied.
    pub(super) fn results(&mut self, start: usize) -> Results {
        let len: usize = self.twins.get(&start).map_or(0, Range::len);
        let (mut is_changed, mut is_read, space) = (false, false, self.space);
        self.shadow.each(start..start + len, |chunk, first, offsets| {
            if chunk.states[offsets.clone()].iter().fold(0, |any, state| any | state) & DIRTY == 0 {
                return;
            }
            // SAFETY: the mapping has these bytes.
            let device: &[u8] = unsafe { bytes_at(space.resolve(first), offsets.len()) };
            for (offset, &byte) in
                offsets.zip(device).filter(|(at, _)| chunk.states[*at] & DIRTY != 0)
            {
                is_changed |= chunk.states[offset] & TWIN == 0 || chunk.seen[offset] != byte;
                let Cell { write, other } = chunk.cells[offset / GRANULE];
                is_read |= write == SPLIT
                    || write == Stamp(0)
                    || other != Stamp(0) && !other.touch().writes;
            }
        });
        match (is_changed, is_read) {
            (false, _) => Results::None,
            (true, true) => Results::Used,
            (true, false) => Results::Unused,
        }
    }
}
