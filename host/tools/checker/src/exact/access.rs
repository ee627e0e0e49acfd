//! Checking one access of a kernel's.

use std::ops::Range;

use offramp_core::check::races::{Cell, Stamp, SyncScope, Touch};
use offramp_core::check::shadow::state::{CONSTANT, DIRTY, LOCAL, OPEN, QUIET, STALE, UNFILLED};
use offramp_core::check::shadow::{self, Stored, Taint};
use offramp_jit::checked::{FrontEnd, HookAnswer, atomic};

use super::engine::Engine;
use super::incidents::AccessMistake;
use super::shadow::{GRANULE, STRETCH, cut, offset_of};

/// In a cell's place for the write, this says that the other is an index in [`Engine::splits`].
pub(super) const SPLIT: Stamp = Stamp(u64::MAX);

/// `state` in each of `LEN` bytes.
const fn spread<const LEN: usize>(state: u8) -> u64 {
    (state as u64 * (u64::MAX / 0xFF)) >> (64 - 8 * LEN)
}

impl Engine {
    /// Makes an aligned access of four or eight bytes, if there is nothing to say about it. This is what
    /// checking spends its time on.
    #[inline(always)]
    pub(super) fn try_access<const LEN: usize>(
        &mut self,
        site: u32,
        address: usize,
        touch: Touch,
    ) -> Option<usize> {
        let offset: usize = offset_of(address) & !(LEN - 1);
        let chunk = self.shadow.chunk(address).filter(|_| address.is_multiple_of(LEN))?;
        let states: &mut [u8; LEN] = chunk.states[offset..].first_chunk_mut()?;
        let before: u64 = match states.first_chunk() {
            Some(&eight) => u64::from_le_bytes(eight),
            None => u32::from_le_bytes(*states.first_chunk()?).into(),
        };

        let forbidden: u8 = if touch.writes { CONSTANT } else { UNFILLED | STALE };
        if before & spread::<LEN>(OPEN | forbidden) != spread::<LEN>(OPEN) {
            return None;
        }

        let mut real: usize = address;
        if before & u64::from(QUIET) == 0 {
            if self.own.contains(&address) {
                real += self.space.distance();
            } else if self.space.has(address) {
                return None;
            }
            if chunk.compared[offset / STRETCH] != self.launch {
                return None;
            }

            // The halves of eight bytes have nearly always been used together.
            let cells: &mut [Cell] = &mut chunk.cells[offset / GRANULE..][..LEN / GRANULE];
            let (old, mut cell) = (cells[0], cells[0]);
            if old != cells[cells.len() - 1]
                || old.write == SPLIT
                || !cell.try_touch(&self.order, touch, site)
            {
                return None;
            }
            if cell != old {
                (cells[0], cells[LEN / GRANULE - 1]) = (cell, cell);
            }
        }

        if touch.writes {
            let after: u64 = before & !spread::<LEN>(UNFILLED | STALE) | spread::<LEN>(DIRTY);
            *states = *after.to_le_bytes().first_chunk()?;
        }
        Some(real)
    }

    /// The same for a copy of a few words, as flang makes of a descriptor at each use. What it has done before
    /// it gives up does no harm to do again.
    #[inline]
    fn try_words(&mut self, site: u32, address: usize, len: usize, touch: Touch) -> Option<usize> {
        const MOST: usize = 512;
        let is_words: bool = (8..=MOST).contains(&len) && len.is_multiple_of(8);
        let real: usize = is_words.then(|| self.try_access::<8>(site, address, touch))??;
        (8..len)
            .step_by(8)
            .try_for_each(|offset| self.try_access::<8>(site, address + offset, touch).map(drop))?;
        Some(real)
    }

    /// The bits that all of these bytes have and those that any has, or else where the access is to go.
    fn admit(&mut self, site: u32, bytes: &Range<usize>, writes: bool) -> Result<(u8, u8), usize> {
        let is_elsewhere: bool = self.space.has(bytes.start) && !self.own.contains(&bytes.start);
        let is_lent =
            |memory: &Range<usize>| memory.start <= bytes.start && bytes.end <= memory.end;
        // A wild length must not be walked through.
        let ends_are_open: bool =
            [bytes.start, bytes.end.saturating_sub(1)].iter().all(|&it| self.shadow.state(it) != 0);
        let (all, any) = if ends_are_open { self.shadow.survey(bytes.clone()) } else { (0, 0) };

        if all & OPEN == 0 || is_elsewhere {
            let is_harmless: bool = bytes.is_empty() || self.lent.iter().any(is_lent);
            return Err(if is_harmless {
                bytes.start
            } else {
                self.refuse(site, bytes.clone(), writes)
            });
        }
        if writes && any & CONSTANT != 0 {
            self.stop(AccessMistake::WritesConstant, site, bytes.clone());
        }
        let has_changed: bool = any & QUIET == 0 && self.compare_with_host(bytes);
        Ok(if has_changed { self.shadow.survey(bytes.clone()) } else { (all, any) })
    }

    /// Records an access to open bytes, and notes any race.
    pub(super) fn touch(&mut self, site: u32, bytes: &Range<usize>, touch: Touch) {
        // Several threads may set one flag there, since their stores are atomic.
        let may_repeat: bool =
            touch == Touch::WRITE && self.is_rusts_shared_memory(self.shadow.state(bytes.start));
        for part in cut(bytes.clone(), GRANULE) {
            let Some(chunk) = self.shadow.chunk(part.start) else { continue };
            let cell: &mut Cell = &mut chunk.cells[offset_of(part.start) / GRANULE];
            if cell.write != SPLIT && part.len() < GRANULE {
                self.splits.push((part.start - part.start % GRANULE, [*cell; GRANULE]));
                *cell = Cell { write: SPLIT, other: Stamp(self.splits.len() as u64 - 1) };
            }
            let cells: &mut [Cell] = match cell.write == SPLIT {
                true => {
                    &mut self.splits[cell.other.0 as usize].1[part.start % GRANULE..][..part.len()]
                }
                false => std::slice::from_mut(cell),
            };

            let is_known = |it: Stamp| {
                may_repeat && it.touch() == touch
                    || self.incidents.is_known(AccessMistake::Race { rival: it.site() }, site)
            };
            let mut rival: Option<Stamp> = None;
            for cell in cells {
                if touch.atomic.is_some() || !cell.try_touch(&self.order, touch, site) {
                    rival = rival.or(cell.touch(&mut self.order, touch, site, is_known));
                }
            }
            if let Some(rival) = rival {
                self.note_race(
                    site,
                    if bytes.len() > 16 { part } else { bytes.clone() },
                    touch,
                    rival,
                );
            }
        }
    }

    /// Drops the accesses that are remembered of some bytes.
    pub(super) fn forget_accesses(&mut self, bytes: Range<usize>) {
        for part in cut(bytes, GRANULE) {
            let Some(chunk) = self.shadow.chunk(part.start) else { continue };
            let cell: &mut Cell = &mut chunk.cells[offset_of(part.start) / GRANULE];
            if cell.write == SPLIT {
                let cells: &mut [Cell] = &mut self.splits[cell.other.0 as usize].1;
                cells[part.start % GRANULE..][..part.len()].fill(Cell::default());
            } else {
                *cell = Cell::default();
            }
        }
    }

    #[cold]
    fn note_race(&mut self, site: u32, bytes: Range<usize>, touch: Touch, rival: Stamp) {
        let party = self.party_of(rival);
        if let Some(incident) = self.note(AccessMistake::Race { rival: rival.site() }, site, bytes)
        {
            (incident.party.touch, incident.rival) = (Some(touch), Some(party));
        }
    }

    /// The first byte that has `bit`, as part of an access of no more than one number.
    fn first_with(&self, bit: u8, bytes: &Range<usize>) -> Range<usize> {
        let first =
            bytes.clone().find(|&it| self.shadow.state(it) & bit != 0).unwrap_or(bytes.start);
        if bytes.len() <= 8 { bytes.clone() } else { first..first + 1 }
    }

    /// Gives the bits of the bytes, as [`Self::admit`] does.
    fn read(&mut self, site: u32, bytes: &Range<usize>) -> Result<(u8, u8), usize> {
        let (all, any) = self.admit(site, bytes, false)?;
        if any & STALE != 0 {
            self.note(AccessMistake::Stale, site, self.first_with(STALE, bytes));
        }
        if any & QUIET == 0 {
            self.touch(site, bytes, Touch::READ);
        }
        Ok((all, any))
    }

    /// Gives the bits that all the bytes had. The caller is to fill them.
    fn write(&mut self, site: u32, bytes: &Range<usize>) -> Result<u8, usize> {
        let (all, _) = self.admit(site, bytes, true)?;
        if all & QUIET == 0 {
            self.touch(site, bytes, Touch::WRITE);
        }
        Ok(all)
    }

    fn fill(&mut self, bytes: Range<usize>, is_filled: impl Fn(usize) -> bool) {
        let start: usize = bytes.start;
        self.shadow.each(bytes, |chunk, first, offsets| {
            for (index, state) in chunk.states[offsets].iter_mut().enumerate() {
                *state = shadow::after_store(*state, is_filled(first - start + index));
            }
        });
    }

    #[inline(never)]
    pub(super) fn load(&mut self, site: u32, address: usize, len: usize) -> HookAnswer {
        let bytes: Range<usize> = address..address.saturating_add(len);
        let (all, any) = match self.read(site, &bytes) {
            Ok(bits) => bits,
            Err(instead) => return HookAnswer(instead, 0),
        };

        let partial: u64 = if all & UNFILLED == 0 { Taint::PARTIAL } else { 0 };
        let local: u64 = if all & LOCAL != 0 { Taint::LOCAL } else { 0 };
        let taint = (any & UNFILLED != 0).then(|| self.taint(partial | local, site, bytes));
        HookAnswer(self.space.resolve(address), taint.unwrap_or_default().0)
    }

    /// Whether the bytes that a value goes into count as filled.
    pub(super) fn stored(&mut self, site: u32, taint: Taint, to_local: bool) -> bool {
        let is_generated = || self.images.site(site).is_some_and(|site| site.is_generated);
        let stored: Stored = taint.stored(to_local, taint.has(Taint::SET) && is_generated());
        if stored == Stored::Used {
            self.used(site, taint);
        }
        stored != Stored::Unfilled
    }

    #[inline(never)]
    pub(super) fn store(&mut self, site: u32, address: usize, len: usize, taint: Taint) -> usize {
        if len > 8
            && !taint.has(Taint::SET)
            && let Some(real) = self.try_words(site, address, len, Touch::WRITE)
        {
            return real;
        }
        let bytes: Range<usize> = address..address.saturating_add(len);
        let all: u8 = match self.write(site, &bytes) {
            Ok(all) => all,
            Err(instead) => return instead,
        };
        let is_filled: bool = self.stored(site, taint, all & LOCAL != 0);
        self.fill(bytes, |_| is_filled);
        self.space.resolve(address)
    }

    /// Checks the source of a copy, and gives where it is. `states` gets whether each byte is unfilled.
    pub(super) fn copy_from(&mut self, site: u32, from: usize, states: &mut [u8]) -> usize {
        if let Some(real) = self.try_words(site, from, states.len(), Touch::READ) {
            states.fill(0);
            return real;
        }
        let bytes: Range<usize> = from..from.saturating_add(states.len());
        if let Err(instead) = self.read(site, &bytes) {
            states.fill(0);
            return instead;
        }
        self.shadow.each(bytes, |chunk, first, offsets| {
            let pairs = states[first - from..].iter_mut().zip(&chunk.states[offsets]);
            pairs.for_each(|(copy, state)| *copy = state & UNFILLED);
        });
        self.space.resolve(from)
    }

    /// The same for its destination.
    pub(super) fn copy_to(&mut self, site: u32, to: usize, states: &[u8]) -> usize {
        if states.iter().fold(0, |any, state| any | state) == 0 {
            return self.store(site, to, states.len(), Taint(0));
        }
        let bytes: Range<usize> = to..to.saturating_add(states.len());
        if let Err(instead) = self.write(site, &bytes) {
            return instead;
        }
        self.fill(bytes, |index| states[index] == 0);
        self.space.resolve(to)
    }

    pub(super) fn copy(&mut self, site: u32, to: usize, from: usize, len: usize) -> (usize, usize) {
        if let Some(real) = self.try_words(site, from, len, Touch::READ) {
            return (self.store(site, to, len, Taint(0)), real);
        }
        let source: Range<usize> = from..from.saturating_add(len);
        let (real, mut states) = match self.read(site, &source) {
            Ok((_, any)) if any & UNFILLED != 0 => (self.space.resolve(from), vec![0; len]),
            Ok(_) => (self.space.resolve(from), Vec::new()),
            Err(instead) => (instead, Vec::new()),
        };
        if states.is_empty() {
            return (self.store(site, to, len, Taint(0)), real);
        }
        states
            .iter_mut()
            .zip(source)
            .for_each(|(copy, at)| *copy = self.shadow.state(at) & UNFILLED);
        (self.copy_to(site, to, &states), real)
    }

    /// A function of the host's math library may store one number through its argument.
    pub(super) fn foreign(&mut self, address: usize, may_write: bool) -> usize {
        let nearby = address..address.saturating_add(if may_write { size_of::<f64>() } else { 0 });
        let open: usize =
            nearby.take_while(|&it| self.shadow.state(it) & (OPEN | CONSTANT) == OPEN).count();
        self.fill(address..address + open, |_| true);
        self.space.resolve(address)
    }

    pub(super) fn locate(&mut self, site: u32, address: usize, len: usize, bits: usize) -> usize {
        let admitted =
            self.admit(site, &(address..address.saturating_add(len)), bits & atomic::WRITES != 0);
        admitted.map_or_else(|instead| instead, |_| self.space.resolve(address))
    }

    fn is_rusts_shared_memory(&self, state: u8) -> bool {
        state & LOCAL != 0 && self.kernel().is_some_and(|kernel| kernel.front_end == FrontEnd::Rust)
    }

    /// An atomic access has been made.
    pub(super) fn atomic(&mut self, site: u32, address: usize, len: usize, bits: usize) {
        let bytes: Range<usize> = address..address.saturating_add(len);
        let (all, any) = self.shadow.survey(bytes.clone());
        if all & OPEN == 0 {
            return;
        }
        let has = |bit: usize| bits & bit != 0;
        let scope = |is_narrow: bool| if is_narrow { SyncScope::Team } else { SyncScope::Device };
        let orders: SyncScope = scope(has(atomic::IN_TEAM | atomic::IS_LOCK));

        if has(atomic::READS) {
            self.order.atomic_load(address, has(atomic::ACQUIRES), orders);
            // An exchange is how an atomic variable is often first set, and a lock changes on its own.
            let is_used: bool = !has(atomic::EXCHANGES) || has(atomic::IS_LOCK);
            for (bit, mistake) in
                [(UNFILLED, AccessMistake::Unfilled), (STALE, AccessMistake::Stale)]
            {
                if any & bit != 0 && is_used && !(bit == STALE && has(atomic::IS_LOCK)) {
                    self.note(mistake, site, bytes.clone());
                }
            }
        }
        if any & QUIET == 0 {
            // All of a Rust kernel's shared memory is atomic, and a barrier is what hands a value over there.
            let hands_over: bool = self.is_rusts_shared_memory(all)
                && has(atomic::READS) != has(atomic::WRITES)
                && !has(atomic::RETRIES);
            let atomic: Option<SyncScope> = (!hands_over).then_some(scope(has(atomic::IN_TEAM)));
            let touch = Touch { writes: has(atomic::WRITES), atomic };
            self.touch(site, &bytes, touch);
        }
        if has(atomic::WRITES) {
            // A lock that is open again is no result of the kernel's.
            if !has(atomic::IS_LOCK) {
                self.fill(bytes, |_| true);
            }
            self.order.atomic_store(address, has(atomic::RELEASES), has(atomic::READS), orders);
        }
    }
}
