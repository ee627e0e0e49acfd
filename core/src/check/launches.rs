//! Choosing what to look at around each launch, and judging what its kernel was seen to do.
//!
//! Comparing the host's data and watching a kernel's accesses cost far more than a short kernel. So
//! a kernel's first launches are examined in full, and the rest as far as two allowances go, which
//! grow with the time that kernels take.

use alloc::vec::Vec;
use core::ops::Range;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::contents::{Contents, POISON};
use super::ledger::{Allocation, Ledger};
use super::{Damage, Memory, Name, Warning};

/// So many of a kernel's first launches are thorough, and after them each power of two.
const THOROUGH_LAUNCHES: u64 = 4;

/// A kernel that has run this often, and takes less than this long, need not be waited for.
const SETTLED_LAUNCHES: u64 = 64;
const SHORT_NANOSECONDS: u64 = 20_000;

/// The allowance for comparing, in bytes.
const MAX_COMPARED: u64 = 64 << 20;
const COMPARED_PER_LAUNCH: u64 = 1 << 10;
const COMPARED_PER_NANOSECOND: u64 = 4;
const COMPARED_PER_MAPPING: u64 = 256;

/// The allowance for watching, in nanoseconds of kernels.
const WATCH_COST: u64 = 2_000_000;
const MAX_WATCHED: u64 = 256 * WATCH_COST;
const WATCHED_PER_LAUNCH: u64 = 200;
const MAX_VAIN_WATCHES: u8 = 8;
const MAX_WATCHES: usize = 64;

/// With more allocations than this, a launch looks only at the red zones of its parameters.
const FEW_ALLOCATIONS: usize = 64;
const FEW_WHEN_THOROUGH: usize = 1024;

/// The most that one instruction stores, and the part of a red zone that every launch looks at.
const WIDEST_ACCESS: usize = 64;

/// A mapping up to this size may be one object, of which a loop uses the same few members throughout.
const MAX_OBJECT: usize = 1024;
const FEW_MEMBERS: usize = 4;

#[derive(Debug, Default)]
struct Kernel {
    launches: u64,
    nanoseconds: u64,
    warned: HashMap<Warning, HashSet<Name>>,
}

#[derive(Debug, Default)]
pub(super) struct Schedule {
    kernels: HashMap<usize, Kernel>,
    /// How much of each allowance is used up.
    compared: u64,
    watched: u64,
}

/// A mapping whose first accesses by a kernel are wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    /// Its bytes.
    pub range: Range<usize>,
    serial: u64,
    is_stale: bool,
    has_results: bool,
}

/// What to do around one launch.
#[derive(Debug, Default)]
pub struct Inspection {
    /// What to watch.
    pub watches: Vec<Watch>,
    /// Whether to look at whole red zones afterwards.
    pub is_thorough: bool,
    /// Whether the launch needs no attention of its own, and is too short to wait for.
    pub is_routine: bool,
}

/// One instruction's use of watched memory.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    /// The first byte.
    pub address: usize,
    /// Whether it uses what was there.
    pub reads: bool,
    /// Whether it stores.
    pub writes: bool,
    /// The most bytes that it uses, if that is known.
    pub width: Option<usize>,
    /// The first few bytes that were there.
    pub before: &'a [u8],
}

/// How many of a kernel's accesses to a mapping were seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// All.
    Whole,
    /// Perhaps not all, since one thread can slip through while another is being watched.
    Threaded,
    /// Only the first.
    CutShort,
}

/// Whether the accesses go round a few places, all of which the earlier half went to.
fn have_settled(accesses: &[Access<'_>]) -> bool {
    let (earlier, later) = accesses.split_at(accesses.len() / 2);
    let places: HashSet<usize> = earlier.iter().map(|access| access.address).collect();
    places.len() <= FEW_MEMBERS && later.iter().all(|access| places.contains(&access.address))
}

impl Ledger {
    /// Plans a launch. Unless it `is_alone` on the device, an access to a mapping that is not among
    /// its parameters could be another kernel's.
    pub fn inspect(
        &mut self,
        kernel: usize,
        parameters: &[usize],
        is_alone: bool,
        memory: &impl Memory,
    ) -> Inspection {
        let Schedule { kernels, compared, watched } = &mut self.schedule;
        let record = kernels.entry(kernel).or_default();
        record.launches += 1;
        let Kernel { launches, nanoseconds, .. } = *record;
        *compared =
            compared.saturating_sub(COMPARED_PER_LAUNCH + nanoseconds * COMPARED_PER_NANOSECOND);
        *watched = watched.saturating_sub(WATCHED_PER_LAUNCH + nanoseconds);
        let is_thorough = launches <= THOROUGH_LAUNCHES || launches.is_power_of_two();
        let mut watches: Vec<Watch> = Vec::new();
        if is_thorough {
            watches = self.suspects(kernel, parameters, is_alone, is_thorough, memory);
        } else if *compared < MAX_COMPARED {
            *compared +=
                self.mapped_bytes as u64 + self.contents.len() as u64 * COMPARED_PER_MAPPING;
            watches = self.suspects(kernel, parameters, is_alone, is_thorough, memory);
            self.schedule.watched += watches.len() as u64 * WATCH_COST;
        }
        let is_settled = launches > SETTLED_LAUNCHES && nanoseconds < SHORT_NANOSECONDS;
        let is_routine = is_settled && !is_thorough && watches.is_empty();
        Inspection { watches, is_thorough, is_routine }
    }

    /// The mappings that a read would be a mistake in, or would show to be scratch space. If there
    /// are too many, those among the parameters are taken, and then the newest.
    fn suspects(
        &mut self,
        kernel: usize,
        parameters: &[usize],
        is_alone: bool,
        is_thorough: bool,
        memory: &impl Memory,
    ) -> Vec<Watch> {
        let mut given: SmallVec<[u64; 16]> = SmallVec::new();
        if !is_alone || self.contents.len() > MAX_WATCHES {
            given.extend(parameters.iter().filter_map(|&word| Some(self.live_at(word)?.serial)));
            given.sort_unstable();
            given.dedup();
        }
        let Schedule { kernels, watched, .. } = &self.schedule;
        let may_watch_stale = is_thorough || *watched < MAX_WATCHED;
        // Half of the allowance is kept for stale data, which may turn up at any launch.
        let may_watch_unfilled = *watched < MAX_WATCHED / 2;
        let examine = |serial: u64, contents: &mut Contents| {
            let start = contents.device.start;
            let is_news = |warning: Warning| {
                let warned = kernels[&kernel].warned.get(&warning);
                let allocation = self.live.range(..=start).next_back();
                warned.zip(allocation).is_none_or(|(names, (_, it))| !names.contains(&it.name))
            };
            let is_stale =
                may_watch_stale && contents.is_stale(memory) && is_news(Warning::StaleRead);
            let is_unfilled = (is_thorough
                || may_watch_unfilled && contents.vain_watches < MAX_VAIN_WATCHES)
                && contents.may_be_unfilled(memory)
                && is_news(Warning::UnfilledRead);
            let has_results = is_thorough
                && contents.was_sent
                && !(contents.was_fetched || contents.is_input)
                && contents.has_results(memory);
            contents.vain_watches = contents.vain_watches.saturating_add(is_unfilled.into());
            (is_stale || is_unfilled || has_results).then(|| Watch {
                range: contents.device.clone(),
                serial,
                is_stale,
                has_results,
            })
        };
        let mut watches: Vec<Watch> = Vec::new();
        for &serial in &given {
            watches.extend(self.contents.get_mut(&serial).and_then(|it| examine(serial, it)));
        }
        for (serial, contents) in self.contents.iter_mut().rev() {
            if !is_alone || watches.len() >= MAX_WATCHES {
                break;
            }
            if !given.contains(serial) {
                watches.extend(examine(*serial, contents));
            }
        }
        watches
    }

    /// Records how long the kernel last took.
    pub fn timed(&mut self, kernel: usize, nanoseconds: u64) {
        if let Some(record) = self.schedule.kernels.get_mut(&kernel) {
            record.nanoseconds = nanoseconds.min(u32::MAX.into());
        }
    }

    /// Forgets the history of a kernel whose handle may be given to another.
    pub fn forget_kernel(&mut self, kernel: usize) {
        self.schedule.kernels.remove(&kernel);
    }

    /// Judges the first accesses to a watched mapping. Gives a warning with the index of the
    /// access that earned it.
    pub fn judge(
        &mut self,
        kernel: usize,
        watch: &Watch,
        accesses: &[Access<'_>],
        coverage: Coverage,
        memory: &impl Memory,
    ) -> Option<(Warning, usize, Allocation)> {
        let contents = self.contents.get_mut(&watch.serial)?;
        let start = contents.device.start;
        let stored = |access: &Access<'_>| access.address..access.address + WIDEST_ACCESS;
        // Unless the accesses show all that the kernel uses, any read may lead on to the changed bytes.
        let shows_all = coverage == Coverage::Whole
            || contents.device.len() <= MAX_OBJECT && have_settled(accesses);
        let mistake = accesses.iter().enumerate().find_map(|(index, access)| {
            let offset = access.address.checked_sub(start).filter(|_| access.reads)?;
            let is_poison = contents.is_poisoned
                && !contents.filled.contains(offset)
                && access.before.iter().all(|&byte| byte == POISON);
            let is_own =
                |earlier: &Access<'_>| earlier.writes && stored(earlier).contains(&access.address);
            let is_stale = watch.is_stale
                && contents.agreed.contains(offset)
                && !accesses[..index].iter().any(is_own)
                && (access.width.filter(|_| shows_all))
                    .is_none_or(|width| contents.has_changed_at(offset..offset + width, memory));
            let unfilled = is_poison.then_some((Warning::UnfilledRead, index));
            unfilled.or(is_stale.then_some((Warning::StaleRead, index)))
        });
        let writes = || accesses.iter().filter(|access| access.writes);
        let has_written = writes().next().is_some();
        contents.is_input |= watch.has_results && !has_written && !accesses.is_empty();
        // What a kernel overwrites is no longer stale, whatever the host did.
        if watch.is_stale && has_written && mistake.is_none() {
            contents.is_written = true;
            if coverage == Coverage::CutShort && !shows_all {
                contents.agreed.remove(0..usize::MAX);
            }
            for Range { start: first, end } in writes().map(stored) {
                contents.agreed.remove(first.saturating_sub(start)..end.saturating_sub(start));
            }
        }
        let (warning, index) = mistake?;
        let allocation = self.live_at(start)?.clone();
        let warned = &mut self.schedule.kernels.get_mut(&kernel)?.warned;
        warned.entry(warning).or_default().insert(allocation.name.clone());
        Some((warning, index, allocation))
    }

    /// Looks at the red zones after kernels with these parameters have run. Unless they ran alone,
    /// damage elsewhere could be another kernel's.
    pub fn damage_after(
        &self,
        mut parameters: impl Iterator<Item = usize>,
        is_thorough: bool,
        is_alone: bool,
        memory: &impl Memory,
    ) -> Option<Damage> {
        let (few, width) = if is_thorough {
            (FEW_WHEN_THOROUGH, usize::MAX)
        } else {
            (FEW_ALLOCATIONS, WIDEST_ACCESS)
        };
        if is_alone && self.live.len() <= few {
            return self.live.values().find_map(|allocation| allocation.damage(width, memory));
        }
        parameters.find_map(|word| self.live_at(word)?.damage(width, memory))
    }
}
