//! The mistakes that a kernel has made, as they are written down until it ends.
//!
//! Putting one into words may need the loader, which the engine's lock must not wait for.

use std::ops::Range;

use hashbrown::HashMap;
use offramp_core::check::races::{Stamp, Touch};
use offramp_core::check::shadow::Taint;
use offramp_jit::checked::{FrontEnd, Variable};

use super::engine::Engine;
use crate::report::SourceFrame;
use offramp_core::check::SourceSite;

/// How many loads of unfilled bytes are remembered.
const ORIGINS: usize = 1 << 16;

/// A kernel that has been refused this many accesses may be looping on what it got in their place.
const MAX_REFUSED: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum AccessMistake {
    /// The bytes are in no live object of this device.
    Closed {
        writes: bool,
    },
    WritesConstant,
    Unfilled,
    Stale,
    /// With the other access's site.
    Race {
        rival: u32,
    },
    BadCall,
    BadFree,
    HeapFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Stack,
    /// A local variable that the compiler has put where other threads can see it.
    Escaped,
    Shared,
    Global,
    Heap,
}

/// An object that the kernels have of their own.
#[derive(Clone, Debug)]
pub(super) struct OwnObject {
    pub(super) name: String,
    pub(super) element: usize,
    pub(super) storage: Storage,
    pub(super) bytes: Range<usize>,
    pub(super) made_at: Vec<SourceFrame>,
    pub(super) freed_at: Option<Vec<SourceFrame>>,
}

impl OwnObject {
    pub(super) fn of(variable: Option<&Variable>, storage: Storage, bytes: Range<usize>) -> Self {
        Self {
            name: variable.map(|it| it.name.clone()).unwrap_or_default(),
            element: variable.map_or(0, |it| it.element as usize),
            storage,
            bytes,
            made_at: Vec::new(),
            freed_at: None,
        }
    }
}

/// One access, and who made it.
#[derive(Clone, Debug, Default)]
pub(super) struct Party {
    pub(super) place: SourceSite,
    /// The team and the thread, unless it is a copy's.
    pub(super) thread: Option<([u32; 3], [u32; 3])>,
    /// Innermost first.
    pub(super) frames: Vec<SourceFrame>,
    pub(super) front_end: FrontEnd,
    pub(super) touch: Option<Touch>,
    /// Tells one kernel or copy from another.
    pub(super) work: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Incident {
    pub(super) mistake: AccessMistake,
    pub(super) bytes: Range<usize>,
    /// Unless the ledger knows the bytes, or nothing does.
    pub(super) target: Option<OwnObject>,
    pub(super) party: Party,
    /// A race's earlier access.
    pub(super) rival: Option<Party>,
    /// Where an unfilled value was loaded.
    pub(super) loaded_at: Vec<SourceFrame>,
    pub(super) ends_kernel: bool,
    /// Tells it from all others in the run.
    pub(super) number: usize,
}

/// A load of unfilled bytes.
#[derive(Clone, Debug)]
pub(super) struct UnfilledLoad(Range<usize>);

#[derive(Default)]
pub(super) struct Incidents {
    /// The number of each that has been written down, by its mistake and site.
    known: HashMap<(AccessMistake, u32), usize>,
    count: usize,
    /// How often each has happened again, since this was last emptied.
    pub(super) repeats: HashMap<usize, u64>,
    pub(super) new: Vec<Incident>,
    refused: u64,
}

impl Incidents {
    pub(super) fn start_kernel(&mut self) {
        self.refused = 0;
    }

    pub(super) fn is_known(&self, mistake: AccessMistake, site: u32) -> bool {
        self.known.contains_key(&(mistake, site))
    }
}

fn coordinates(index: usize, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (x.max(1) as usize, y.max(1) as usize);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

impl Engine {
    pub(super) fn party_of(&self, stamp: Stamp) -> Party {
        let Some((work, team)) = self.work_of(stamp) else { return Party::default() };
        let thread = work.kernel.map(|kernel| {
            (coordinates(team, kernel.blocks), coordinates(stamp.thread() as usize, kernel.threads))
        });
        let frames: Vec<SourceFrame> = self.images.frames(stamp.site());
        let front_end: FrontEnd = work.kernel.map(|kernel| kernel.front_end).unwrap_or_default();
        Party {
            place: work.place,
            thread,
            frames,
            front_end,
            touch: Some(stamp.touch()),
            work: work.epoch,
        }
    }

    /// Counts a mistake of the running thread's. If it is new, writes it down and gives it.
    #[cold]
    pub(super) fn note(
        &mut self,
        mistake: AccessMistake,
        site: u32,
        bytes: Range<usize>,
    ) -> Option<&mut Incident> {
        let number: usize = self.incidents.count;
        let known: usize = *self.incidents.known.entry((mistake, site)).or_insert(number);
        if known != number {
            *self.incidents.repeats.entry(known).or_default() += 1;
            return None;
        }
        self.incidents.count += 1;

        let mut party = Party { touch: None, ..self.party_of(self.order.stamp(Touch::READ, site)) };
        if party.thread.is_some() {
            let calls = self.threads[self.order.thread() as usize].calls.iter().rev();
            party.frames.extend(calls.flat_map(|&call| self.images.frames(call)));
        }
        let target: Option<OwnObject> = self.target_at(bytes.start);
        let (rival, loaded_at) = (None, Vec::new());
        let incident = Incident {
            mistake,
            bytes,
            target,
            party,
            rival,
            loaded_at,
            ends_kernel: false,
            number,
        };
        self.incidents.new.push(incident);
        self.incidents.new.last_mut()
    }

    /// Ends the kernel for a mistake that it cannot go on from.
    #[cold]
    pub(super) fn stop(&mut self, mistake: AccessMistake, site: u32, bytes: Range<usize>) -> ! {
        self.stop_at(mistake, site, bytes, None)
    }

    pub(super) fn stop_at(
        &mut self,
        mistake: AccessMistake,
        site: u32,
        bytes: Range<usize>,
        target: Option<OwnObject>,
    ) -> ! {
        self.incidents.known.remove(&(mistake, site));
        if let Some(incident) = self.note(mistake, site, bytes) {
            incident.ends_kernel = true;
            incident.target = target.or(incident.target.take());
        }
        (self.kernel().expect("only a running kernel is stopped").abandon)()
    }

    /// An access is to bytes that are not open. Gives where it may go in their place.
    #[cold]
    pub(super) fn refuse(&mut self, site: u32, bytes: Range<usize>, writes: bool) -> usize {
        let mistake = AccessMistake::Closed { writes };
        self.incidents.refused += 1;
        // Only an address of global memory can be changed, and the host's data cannot be made up.
        let can_go_on: bool = self.own.contains(&bytes.start)
            && bytes.len() <= size_of_val(&*self.scratch)
            && self.incidents.refused < MAX_REFUSED;
        let is_open = |address: &usize| self.shadow.state(*address) != 0;
        let first: usize = bytes.clone().find(|it| !is_open(it)).unwrap_or(bytes.start);
        let outside: Range<usize> = first..first + bytes.len().min(bytes.end - first);
        if !can_go_on {
            self.stop(mistake, site, outside);
        }

        self.note(mistake, site, outside);
        self.scratch.fill(0);
        self.scratch.as_mut_ptr().expose_provenance()
    }

    /// The taint of a load of these bytes.
    pub(super) fn taint(&mut self, flags: u64, site: u32, bytes: Range<usize>) -> Taint {
        let index: usize = self.origin_count % ORIGINS;
        self.origin_count += 1;
        match self.origins.get_mut(index) {
            Some(origin) => *origin = UnfilledLoad(bytes),
            None => self.origins.push(UnfilledLoad(bytes)),
        }
        Taint::new(flags, site, index as u32)
    }

    /// The instruction at `site` uses a value that has this taint.
    #[cold]
    pub(super) fn used(&mut self, site: u32, taint: Taint) {
        if self.incidents.is_known(AccessMistake::Unfilled, site) {
            self.note(AccessMistake::Unfilled, site, 0..0);
            return;
        }

        let (load, detail) = (taint.site(), taint.detail() as usize);
        let width: usize = self.images.site(load).map_or(0, |site| site.width as usize);
        let named = self.images.variable(load).filter(|_| taint.has(Taint::NAMED));
        let target = named.map(|it| OwnObject::of(Some(it), Storage::Stack, 0..it.size as usize));
        let bytes: Range<usize> = match self.origins.get(detail) {
            Some(UnfilledLoad(bytes)) if target.is_none() => bytes.clone(),
            _ => detail..detail + width,
        };

        let loaded_at: Vec<SourceFrame> = self.images.frames(load);
        if let Some(incident) = self.note(AccessMistake::Unfilled, site, bytes) {
            incident.loaded_at = loaded_at;
            incident.target = target.or(incident.target.take());
        }
    }
}
