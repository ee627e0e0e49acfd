//! Choosing what to look at around each launch, and judging what its kernel was seen to do.
//!
//! Comparing the host's data and watching a kernel's accesses cost far more than a short kernel. So
//! a kernel's first launches are examined in full, and the rest as far as two allowances go, which
//! grow with each launch and with the data that it can reach. No clock is read, so two runs agree.

use alloc::vec::Vec;
use core::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::contents::{Contents, POISON};
use super::ledger::{Allocation, Ledger};
use super::{AllocationName, Damage, Finding, Memory};
use crate::mapping::MapItem;

/// So many of a kernel's first launches are thorough, and after them each power of two.
const THOROUGH_LAUNCHES: u64 = 4;

/// A kernel that has run this often, and can reach less than this much, need not be waited for.
const SETTLED_LAUNCHES: u64 = 64;
const SMALL_REACH: u64 = 256 << 10;

/// The allowance for comparing, in bytes.
const MAX_COMPARED: u64 = 64 << 20;
const COMPARED_PER_LAUNCH: u64 = 1 << 10;
const COMPARED_PER_MAPPING: u64 = 256;

/// A launch adds this part of the bytes that it can reach to each allowance, since more data means a
/// longer kernel.
const SHARE_OF_REACH: u64 = 8;

/// The allowance for watching, in about the nanoseconds that it takes.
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
struct LaunchHistory {
    launches: u64,
    /// The bytes that its last examined launch could reach.
    reach: u64,
    warned: HashMap<Finding, HashSet<AllocationName>>,
}

#[derive(Debug, Default)]
pub(super) struct Schedule {
    kernels: HashMap<usize, LaunchHistory>,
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
    /// Plans a launch with these parameters, for a construct with these items.
    pub fn inspect(
        &mut self,
        kernel: usize,
        (parameters, items): (&[usize], &[MapItem]),
        is_alone: bool,
        memory: &impl Memory,
    ) -> Inspection {
        let Schedule { kernels, compared, watched } = &mut self.schedule;
        let record = kernels.entry(kernel).or_default();
        record.launches += 1;
        let LaunchHistory { launches, reach, .. } = *record;
        *compared = compared.saturating_sub(COMPARED_PER_LAUNCH + reach / SHARE_OF_REACH);
        *watched = watched.saturating_sub(WATCHED_PER_LAUNCH + reach / SHARE_OF_REACH);

        let is_thorough = launches <= THOROUGH_LAUNCHES || launches.is_power_of_two();
        let mut watches: Vec<Watch> = Vec::new();
        if is_thorough || *compared < MAX_COMPARED {
            let (reached, bytes) = self.reach(parameters, items, is_alone, memory);
            self.schedule.kernels.entry(kernel).or_default().reach = bytes;
            watches = self.suspects(kernel, &reached, is_thorough, memory);
            if !is_thorough {
                self.schedule.compared += bytes + reached.len() as u64 * COMPARED_PER_MAPPING;
                self.schedule.watched += watches.len() as u64 * WATCH_COST;
            }
        }

        let is_settled = launches > SETTLED_LAUNCHES && reach < SMALL_REACH;
        let is_routine = is_settled && !is_thorough && watches.is_empty();
        Inspection { watches, is_thorough, is_routine }
    }

    /// The serials of the contents that a launch names, of the variables, and of all that their attached
    /// pointers lead to, with their total size. Unless it `is_alone` on the device, an access to a
    /// variable could be another kernel's.
    fn reach(
        &mut self,
        parameters: &[usize],
        items: &[MapItem],
        is_alone: bool,
        memory: &impl Memory,
    ) -> (Vec<u64>, u64) {
        let holder = |item: &MapItem| {
            let (&start, serial) = self.by_host.range(..=item.range.start()).next_back()?;
            let len: usize = self.contents.get(serial)?.device.len();
            (item.range.start().0 - start.0 < len).then_some(*serial)
        };
        let passed = parameters.iter().filter_map(|&word| Some(self.live_at(word)?.serial));
        let variables = self.variables.iter().copied().filter(|_| is_alone);
        let mut known: HashSet<u64> = HashSet::new();
        let named = passed.chain(items.iter().filter_map(holder)).chain(variables);
        let mut reached: Vec<u64> = named.filter(|&serial| known.insert(serial)).collect();

        let (mut visited, mut bytes) = (0, 0);
        while let Some(&serial) = reached.get(visited) {
            visited += 1;
            let Some(contents) = self.contents.get_mut(&serial) else { continue };
            contents.reach(memory);
            bytes += contents.device.len() as u64;
            self.ahead.insert(serial);

            let pointees = self.contents[&serial].pointees.values();
            let serials = pointees.filter_map(|&pointee| Some(self.live_at(pointee)?.serial));
            reached.extend(serials.filter(|&serial| known.insert(serial)));
        }
        (reached, bytes)
    }

    /// The first of the mappings that a read would be a mistake in, or would show to be scratch space.
    fn suspects(
        &mut self,
        kernel: usize,
        reached: &[u64],
        is_thorough: bool,
        memory: &impl Memory,
    ) -> Vec<Watch> {
        let Schedule { kernels, watched, .. } = &self.schedule;
        let may_watch_stale = is_thorough || *watched < MAX_WATCHED;
        // Half of the allowance is kept for stale data, which may turn up at any launch.
        let may_watch_unfilled = *watched < MAX_WATCHED / 2;
        let examine = |serial: u64, contents: &mut Contents| {
            let start = contents.device.start;
            let is_news = |warning: Finding| {
                let warned = kernels[&kernel].warned.get(&warning);
                let allocation = self.live.range(..=start).next_back();
                warned.zip(allocation).is_none_or(|(names, (_, it))| !names.contains(&it.name))
            };
            let is_stale =
                may_watch_stale && contents.is_stale(memory) && is_news(Finding::StaleRead);
            let is_unfilled = (is_thorough
                || may_watch_unfilled && contents.vain_watches < MAX_VAIN_WATCHES)
                && contents.may_be_unfilled(memory)
                && is_news(Finding::UnfilledRead);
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
        let examined = reached.iter().filter_map(|it| examine(*it, self.contents.get_mut(it)?));
        examined.take(MAX_WATCHES).collect()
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
    ) -> Option<(Finding, usize, Allocation)> {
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
            let unfilled = is_poison.then_some((Finding::UnfilledRead, index));
            unfilled.or(is_stale.then_some((Finding::StaleRead, index)))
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
