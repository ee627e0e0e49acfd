//! One device's allocations, live and freed, and the copies to and from them.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use super::contents::Contents;
use super::launches::Schedule;
use super::zones::Pattern;
use super::{AllocationName, ByteSet, Damage, Memory, Misuse, SourceSite, looks_like_an_address};
use crate::mapping::{Label, Mapping};
use crate::{HostAddr, HostRange};

/// How much of a freed block with no guard pages is painted.
const PAINTED_WHEN_FREED: usize = 64 << 10;

/// Larger `declare target` variables are not compared with the host's.
const MAX_FOLLOWED_VARIABLE: usize = 16 << 20;

/// Where a block lies in a device's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The addresses that are nearer to this block than to any other. A later block may get the same.
    pub slot: Range<usize>,
    /// What a kernel can touch without a fault.
    pub open: Range<usize>,
    /// What the program may touch.
    pub section: Range<usize>,
    /// Whether `open` is closed when the block is freed.
    pub is_guarded: bool,
}

/// What made an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A construct, for a region's own copy of an item.
    Private,
    /// A `map` clause for these host bytes.
    Mapping(HostRange),
    /// An image, for the `declare target` variable with these host bytes.
    Variable(HostRange),
    /// `omp_target_alloc`.
    Routine,
    /// A routine whose memory the host may use too.
    Shared,
}

/// A piece of device memory, and its history.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// Where it is.
    pub placement: Placement,
    /// What made it.
    pub origin: Origin,
    /// What to call it.
    pub name: AllocationName,
    /// Where the program made it.
    pub made_at: SourceSite,
    /// Where the program freed it, if it has.
    pub freed_at: Option<SourceSite>,
    pub(super) serial: u64,
}

impl Allocation {
    /// The host's bytes that it is the copy of.
    pub fn host(&self) -> Option<HostRange> {
        match self.origin {
            Origin::Mapping(host) | Origin::Variable(host) => Some(host),
            _ => None,
        }
    }

    /// The bytes that hold its pattern, up to `width` on either side.
    fn zones(&self, width: usize) -> [Range<usize>; 2] {
        let Placement { open, section, is_guarded, .. } = &self.placement;
        match (self.freed_at, self.origin) {
            (Some(_), _) if !is_guarded => {
                [open.start..open.end.min(open.start + PAINTED_WHEN_FREED), 0..0]
            }
            (None, Origin::Mapping(_) | Origin::Routine) => [
                section.end..open.end.min(section.end.saturating_add(width)),
                open.start.max(section.start.saturating_sub(width))..section.start,
            ],
            _ => [0..0, 0..0],
        }
    }

    /// Paints its red zones, or all of it once it is freed.
    pub fn paint(&self, memory: &impl Memory) {
        for zone in self.zones(usize::MAX).into_iter().filter(|zone| !zone.is_empty()) {
            memory.paint(zone.clone(), &|bytes| Pattern::of(self.serial).paint(zone.start, bytes));
        }
    }

    pub(super) fn damage(&self, width: usize, memory: &impl Memory) -> Option<Damage> {
        let mut zones = self.zones(width).into_iter().filter(|zone| !zone.is_empty());
        let address = zones.find_map(|zone| {
            Pattern::of(self.serial).first_damage(zone.start, &memory.device(zone)?)
        })?;
        Some(Damage { allocation: self.clone(), address })
    }
}

/// What a copy did to device memory.
#[derive(Clone, Copy, Debug)]
pub enum CopyEffect<'a> {
    /// These bytes came from this host address.
    Sent(HostAddr, &'a [u8]),
    /// These bytes went to this host address.
    Fetched(HostAddr, &'a [u8]),
    /// This many bytes were set from elsewhere.
    Set(usize),
    /// A pointer was attached to this address.
    Attached(usize),
    /// Some bytes were copied to other device memory.
    Forwarded,
}

/// What kernels have left in a mapping, where a shadow shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Results {
    /// Nothing new.
    None,
    /// Values that kernels have also read.
    Used,
    /// Values that nothing has read.
    Unused,
}

/// Results that were dropped, but may have been only a step on the way to others.
#[derive(Debug)]
struct Doubt {
    allocation: Allocation,
    /// A fetch from an allocation with a lower serial may hold what became of them.
    excused_below: u64,
}

/// All that the checker knows of one device.
#[derive(Debug, Default)]
pub struct Ledger {
    /// By the start of their slots, as `freed` is.
    pub(super) live: BTreeMap<usize, Allocation>,
    freed: BTreeMap<usize, Allocation>,
    /// By serial.
    pub(super) contents: BTreeMap<u64, Contents>,
    mapped_bytes: usize,
    /// The serial of each of those, by its start on the host.
    pub(super) by_host: BTreeMap<HostAddr, u64>,
    /// The serials of the `declare target` variables.
    pub(super) variables: BTreeSet<u64>,
    /// The serials of the contents that are ahead of the host's.
    pub(super) ahead: BTreeSet<u64>,
    /// Whether the caller keeps a shadow of each byte, so that no snapshots are needed here.
    is_shadowed: bool,
    pub(super) schedule: Schedule,
    doubts: Vec<Doubt>,
    next_serial: u64,
    /// What `next_serial` was when something was last copied from the device.
    last_fetch: u64,
}

fn holding(all: &BTreeMap<usize, Allocation>, address: usize) -> Option<&Allocation> {
    let (_, allocation) = all.range(..=address).next_back()?;
    allocation.placement.slot.contains(&address).then_some(allocation)
}

impl Ledger {
    /// For a device whose every access is checked. The caller tells it of kernels' [`Results`].
    pub fn shadowed() -> Self {
        Self { is_shadowed: true, ..Self::default() }
    }

    /// The allocation, live or freed, whose slot has `address`.
    pub fn find(&self, address: usize) -> Option<&Allocation> {
        holding(&self.live, address).or_else(|| holding(&self.freed, address))
    }

    /// The total size of the mappings and variables, and of the first few that are [ahead](Self::ahead).
    pub fn sizes(&self) -> (u64, u64) {
        const FEW: usize = 16;
        let ahead = self.ahead.iter().take(FEW).filter_map(|serial| self.contents.get(serial));
        (self.mapped_bytes as u64, ahead.map(|contents| contents.device.len() as u64).sum())
    }

    /// The live allocations, by address.
    pub fn allocations(&self) -> impl Iterator<Item = &Allocation> {
        self.live.values()
    }

    /// The names of all allocations, live or freed.
    pub fn names(&self) -> impl Iterator<Item = &AllocationName> {
        self.live.values().chain(self.freed.values()).map(|allocation| &allocation.name)
    }

    pub(super) fn live_at(&self, address: usize) -> Option<&Allocation> {
        holding(&self.live, address)
    }

    fn live_mut(&mut self, address: usize) -> Option<&mut Allocation> {
        let start = self.live_at(address)?.placement.slot.start;
        self.live.get_mut(&start)
    }

    fn add(
        &mut self,
        placement: Placement,
        origin: Origin,
        name: AllocationName,
        made_at: SourceSite,
    ) -> u64 {
        let (serial, start) = (self.next_serial, placement.slot.start);
        self.next_serial += 1;
        let allocation = Allocation { placement, origin, name, made_at, freed_at: None, serial };
        self.live.insert(start, allocation);
        serial
    }

    fn follow(&mut self, serial: u64, contents: Contents) {
        self.by_host.insert(contents.host, serial);
        self.mapped_bytes += contents.device.len();
        self.contents.insert(serial, contents);
    }

    fn unfollow(&mut self, serial: u64) -> Option<Contents> {
        let gone: Contents = self.contents.remove(&serial)?;
        // The host's bytes may have been mapped again before their old block is freed.
        if self.by_host.get(&gone.host) == Some(&serial) {
            self.by_host.remove(&gone.host);
        }
        self.mapped_bytes -= gone.device.len();
        self.variables.remove(&serial);
        self.ahead.remove(&serial);
        Some(gone)
    }

    /// Records a new block, which is private until it is claimed. Fails if its slot was written to
    /// while it was free.
    pub fn allocated(
        &mut self,
        placement: Placement,
        site: SourceSite,
        memory: &impl Memory,
    ) -> Option<Damage> {
        let earlier = self.freed.remove(&placement.slot.start);
        self.add(placement, Origin::Private, AllocationName::Item(Label::default()), site);
        earlier?.damage(usize::MAX, memory)
    }

    /// Gives the block at `address` to the routine that asked for it.
    pub fn claim_for_routine(&mut self, address: usize, origin: Origin, memory: &impl Memory) {
        if let Some(allocation) = self.live_mut(address) {
            allocation.origin = origin;
            allocation.paint(memory);
        }
    }

    /// Gives a block to a new mapping. `narrow` closes what it can around a section.
    pub fn claim_for_mapping(
        &mut self,
        mapping: &Mapping,
        narrow: impl FnOnce(&mut Placement),
        memory: &impl Memory,
    ) {
        let Some(allocation) = self.live_mut(mapping.device.0) else { return };
        let section = mapping.device.0..mapping.device.0 + mapping.range.len();
        allocation.placement.section = section.clone();
        narrow(&mut allocation.placement);
        (allocation.origin, allocation.name) =
            (Origin::Mapping(mapping.range), AllocationName::Item(mapping.label));
        allocation.paint(memory);
        let (serial, mut contents) =
            (allocation.serial, Contents::new(mapping.range.start(), section));
        if !self.is_shadowed {
            contents.poison(memory);
        }
        self.follow(serial, contents);
    }

    /// Records a `declare target` variable of an image that has just been loaded.
    pub fn add_variable(
        &mut self,
        symbol: String,
        host: HostRange,
        address: usize,
        memory: &impl Memory,
    ) {
        let section = address..address + host.len();
        if self.live_at(address).is_some() {
            return;
        }
        let (slot, open) = (section.clone(), section.clone());
        let placement = Placement { slot, open, section: section.clone(), is_guarded: true };
        let serial = self.add(
            placement,
            Origin::Variable(host),
            AllocationName::Symbol(symbol),
            SourceSite::default(),
        );
        let is_followed: bool = host.len() <= MAX_FOLLOWED_VARIABLE && !self.is_shadowed;
        let initial = is_followed.then(|| memory.device(section.clone()));
        let mut contents = Contents::new(host.start(), section);
        // Its results may be meant to stay, and its pointers differ from the host's from the start.
        contents.was_fetched = true;
        if let Some(initial) = initial.flatten() {
            contents.agree(0, &initial);
            for (index, word) in initial.as_chunks::<8>().0.iter().enumerate() {
                if looks_like_an_address(*word) {
                    contents.agreed.remove(index * 8..index * 8 + 8);
                }
            }
        }
        self.variables.insert(serial);
        self.follow(serial, contents);
    }

    /// Forgets the variable at `address`, whose image is going.
    pub fn remove_variable(&mut self, address: usize) {
        if let Some(variable) = self.live.remove(&address) {
            self.unfollow(variable.serial);
        }
    }

    /// Whether a copy may use the `len` bytes at `address`.
    pub fn check_copy(&self, address: usize, len: usize) -> Result<(), Misuse> {
        let allocation = self.find(address).ok_or(Misuse::Unknown)?;
        let section = &allocation.placement.section;
        match allocation.freed_at {
            Some(_) => Err(Misuse::Freed(allocation.clone().into())),
            None if section.start <= address && address.saturating_add(len) <= section.end => {
                Ok(())
            }
            None => Err(Misuse::Outside(allocation.clone().into())),
        }
    }

    /// Whether a routine may free `address`.
    pub fn check_free(&self, address: usize) -> Result<(), Misuse> {
        let allocation = self.find(address).ok_or(Misuse::Unknown)?;
        match (allocation.freed_at, allocation.origin) {
            (Some(_), _) => Err(Misuse::Freed(allocation.clone().into())),
            (_, Origin::Routine | Origin::Shared) => {
                let is_start = address == allocation.placement.section.start;
                is_start.then_some(()).ok_or_else(|| Misuse::Outside(allocation.clone().into()))
            }
            _ => Err(Misuse::NotOwned(allocation.clone().into())),
        }
    }

    /// Records a copy at `address` that passed [`Ledger::check_copy`], and has finished.
    pub fn copied(&mut self, address: usize, transfer: CopyEffect<'_>) {
        let Some(serial) = self.live_at(address).map(|allocation| allocation.serial) else {
            return;
        };
        let is_fetch = matches!(transfer, CopyEffect::Fetched(..) | CopyEffect::Forwarded);
        if is_fetch {
            self.last_fetch = self.next_serial;
            self.doubts.retain(|doubt| serial >= doubt.excused_below);
        }
        let Some(contents) = self.contents.get_mut(&serial) else { return };
        let offset = address - contents.device.start;
        contents.was_fetched |= is_fetch;
        let (len, twin) = match transfer {
            CopyEffect::Sent(host, bytes) | CopyEffect::Fetched(host, bytes) => {
                (bytes.len(), Some(bytes).filter(|_| host == contents.host.plus(offset)))
            }
            CopyEffect::Set(len) => (len, None),
            CopyEffect::Attached(pointee) => {
                contents.pointees.insert(offset, pointee);
                (size_of::<usize>(), None)
            }
            CopyEffect::Forwarded => return,
        };
        if twin.is_some() && len == contents.device.len() {
            self.ahead.remove(&serial);
        }
        match twin {
            _ if self.is_shadowed => {}
            Some(bytes) => contents.agree(offset, bytes),
            None if is_fetch => {}
            None => contents.agreed.remove(offset..offset + len),
        }
        if !is_fetch {
            contents.filled.insert(offset..offset + len);
            contents.was_sent |= matches!(transfer, CopyEffect::Sent(..));
        }
    }

    /// A kernel has used the mapping that holds `address`.
    pub fn used(&mut self, address: usize) {
        self.ahead.extend(self.live_at(address).map(|allocation| allocation.serial));
    }

    /// Records what a shadow shows of the mapping that holds `address`, before it is freed.
    pub fn set_results(&mut self, address: usize, results: Results) {
        let serial: Option<u64> = self.live_at(address).map(|allocation| allocation.serial);
        if let Some(contents) = serial.and_then(|serial| self.contents.get_mut(&serial)) {
            (contents.is_written, contents.is_input) =
                (results != Results::None, results == Results::Used);
        }
    }

    /// The mappings and variables that kernels may have changed since they were last copied whole.
    pub fn ahead(&self) -> impl Iterator<Item = &Allocation> {
        self.ahead.iter().filter_map(|serial| self.live_at(self.contents.get(serial)?.device.start))
    }

    /// Whether some of it, but perhaps not all, has been copied back.
    pub fn is_partly_fetched(&self, allocation: &Allocation) -> bool {
        self.ahead.contains(&allocation.serial) && self.was_fetched(allocation)
    }

    /// Whether any of it has been copied back.
    pub fn was_fetched(&self, allocation: &Allocation) -> bool {
        self.contents.get(&allocation.serial).is_some_and(|contents| contents.was_fetched)
    }

    /// The offsets of the bytes that kernels have changed, and the host has the old values of.
    pub fn unfetched(&self, allocation: &Allocation, memory: &impl Memory) -> ByteSet {
        let contents: Option<&Contents> = self.contents.get(&allocation.serial);
        contents.map(|contents| contents.unfetched(memory)).unwrap_or_default()
    }

    /// Records that the host lacks none of its results.
    pub fn caught_up(&mut self, allocation: &Allocation) {
        self.ahead.remove(&allocation.serial);
    }

    /// These host bytes have come from another device. The host has then chosen that one's results over this
    /// one's, for the mappings that lie within them.
    pub fn fetched_elsewhere(&mut self, host: HostAddr, len: usize) {
        let end: HostAddr = host.plus(len);
        for (start, serial) in self.by_host.range(host..end) {
            if self.contents.get(serial).is_some_and(|it| start.plus(it.device.len()) <= end) {
                self.ahead.remove(serial);
            }
        }
    }

    /// Records that the block at `address` is freed. Gives its allocation if that drops results.
    pub fn released(
        &mut self,
        address: usize,
        site: SourceSite,
        memory: &impl Memory,
    ) -> Result<Option<Allocation>, Box<Damage>> {
        let start = self.live_at(address).map(|allocation| allocation.placement.slot.start);
        let Some(mut allocation) = start.and_then(|start| self.live.remove(&start)) else {
            return Ok(None);
        };
        if let Some(damage) = allocation.damage(usize::MAX, memory) {
            return Err(damage.into());
        }
        allocation.freed_at = Some(site);
        let dropped = self.unfollow(allocation.serial).and_then(|mut contents| {
            (!contents.was_fetched && contents.has_results(memory)).then_some(contents)
        });
        allocation.paint(memory);
        self.freed.insert(allocation.placement.slot.start, allocation.clone());
        Ok(dropped.and_then(|contents| self.judge_dropped(allocation, &contents)))
    }

    /// Scratch space is never copied back either. It is memory that was only allocated, or that a
    /// later kernel read, and it is excused if anything that lived beside it is copied back.
    fn judge_dropped(&mut self, allocation: Allocation, contents: &Contents) -> Option<Allocation> {
        if contents.was_sent && !contents.is_input {
            return Some(allocation);
        }
        let is_repeat = |doubt: &Doubt| {
            (&doubt.allocation.name, doubt.allocation.freed_at)
                == (&allocation.name, allocation.freed_at)
        };
        if self.last_fetch <= allocation.serial && !self.doubts.iter().any(is_repeat) {
            self.doubts.push(Doubt { allocation, excused_below: self.next_serial });
        }
        None
    }

    /// The dropped results that nothing has excused, for the end of the program.
    pub fn unexcused(&self) -> impl Iterator<Item = &Allocation> {
        self.doubts.iter().map(|doubt| &doubt.allocation)
    }

    /// Looks at every red zone and painted block, for the end of the program.
    pub fn any_damage(&self, memory: &impl Memory) -> Option<Damage> {
        let mut all = self.live.values().chain(self.freed.values());
        all.find_map(|allocation| allocation.damage(usize::MAX, memory))
    }
}
