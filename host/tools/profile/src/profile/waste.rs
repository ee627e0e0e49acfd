//! Finding copies and mappings that a program could do without, by a hash of what each copy moves.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};
use std::sync::MutexGuard;
use std::{ptr, slice};

use hashbrown::{HashMap, HashSet};
use offramp_core::{DeviceAddr, HostRange};
use offramp_runtime::internal::{Cause, Movement, Transfer};

use super::{Subject, Tallies, Totals};
use crate::names::UNNAMED;

/// Smaller items are flags, sums and Fortran's descriptors, which often repeat and must still move.
const LEAST_BYTES: usize = 128;
/// A range that one line maps this often is mapped in a loop.
const LOOP_MAPPINGS: u64 = 3;
/// With more ranges on record than this, all are forgotten.
const MOST_RANGES: usize = 1 << 18;
const COMPARED_AT_ONCE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Waste {
    /// No kernel ran during any of the mappings that a line made of it.
    UnusedMapping,
    MappedInLoop,
    /// No kernel could have seen any of the copies that a line sent.
    UnusedCopy,
    SentAgain,
    FetchedUnchanged,
    /// The end of its mapping brought it back as it went to the device.
    UnchangedOnDevice,
    /// It went back to the device as it came from there.
    UnchangedOnHost,
}

/// One kind of wasted copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Occasion {
    pub(super) subject: Subject,
    pub(super) waste: Waste,
    /// What made the mapping that it is to or from.
    pub(super) mapper: Option<Subject>,
    /// Whether the program asked for it alone, and not as a part of mapping.
    pub(super) is_update: bool,
    /// The host address, for the waste that later copies can disprove.
    address: usize,
}

/// The mappings that one line has made of one variable.
#[derive(Default)]
pub(super) struct Mapper {
    pub(super) made: u64,
    /// Those of a range that it maps again and again.
    pub(super) repeated: Totals,
    pub(super) unused: Totals,
}

struct LiveMapping {
    subject: Subject,
    len: usize,
    epoch: u64,
    is_fetched: bool,
    /// What making it and filling it have cost.
    nanoseconds: u64,
}

/// What a copy moves, and whether that is known to be needed.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    hash: u64,
    is_needed: bool,
}

/// The last copy of a host range.
#[derive(Clone, Copy)]
struct LastCopy {
    action: Movement,
    len: usize,
    hash: u64,
    device_address: usize,
    /// Whether the device's copy has been made anew since.
    is_remapped: bool,
    /// For an upload: the epoch that it was made in, what it is if nothing uses it, and its time.
    if_unused: Option<(u64, Occasion, u64)>,
}

#[derive(Default)]
pub(super) struct WasteFinder {
    /// These two are by device and host address.
    copies: BTreeMap<(usize, usize), LastCopy>,
    live: BTreeMap<(usize, usize), LiveMapping>,
    /// How often a line has mapped a range, by device, start and length.
    mappings: HashMap<(Subject, [usize; 3]), u64>,
    /// It grows whenever anything may have used a device's memory.
    epoch: u64,
    /// The host addresses and the names of what has come back from a device changed.
    written: (HashSet<usize>, HashSet<&'static str>),
    /// How many of a line's uploads are not known to be unused.
    other_uploads: HashMap<Subject, u64>,
    has_device_pointers: bool,
    pub(super) has_launched: bool,
    pub(super) mappers: HashMap<Subject, Mapper>,
    pub(super) copies_wasted: HashMap<Occasion, Totals>,
}

/// The copy's host address and device address.
fn addresses(transfer: &Transfer<'_>) -> (usize, usize) {
    let (to, from) = (transfer.to.address, transfer.from.address);
    if transfer.action == Movement::ToHost { (to, from) } else { (from, to) }
}

/// The copy must not be empty.
fn host_bytes<'a>(transfer: &'a Transfer<'_>) -> &'a [u8] {
    // SAFETY: the program has promised these bytes to the copy, which this thread is in.
    unsafe {
        slice::from_raw_parts(ptr::with_exposed_provenance(addresses(transfer).0), transfer.len)
    }
}

fn hash_if(transfer: &Transfer<'_>, action: Movement) -> Option<u64> {
    (transfer.action == action && transfer.len >= LEAST_BYTES).then(|| {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        hasher.write(host_bytes(transfer));
        hasher.finish()
    })
}

/// Looks at a copy to a device that is about to start.
pub(super) fn examine_upload<'a>(
    transfer: &Transfer<'_>,
    tables: impl FnOnce() -> MutexGuard<'a, Tallies>,
) -> Option<Sent> {
    let hash = hash_if(transfer, Movement::ToDevice)?;
    let last = tables().waste.equal_copy(transfer, hash);
    // The same bytes may be sent to undo what a kernel wrote.
    let is_needed = last.is_none_or(|last| !last.is_remapped && !device_has(transfer));
    Some(Sent { hash, is_needed })
}

/// Looks at a copy to the host that has just ended.
pub(super) fn examine_download(transfer: &Transfer<'_>) -> Option<Sent> {
    hash_if(transfer, Movement::ToHost).map(|hash| Sent { hash, is_needed: false })
}

/// Whether the upload's destination holds its bytes already.
fn device_has(upload: &Transfer<'_>) -> bool {
    let mut buffer: Vec<u8> = vec![0; upload.len.min(COMPARED_AT_ONCE)];
    host_bytes(upload).chunks(COMPARED_AT_ONCE).enumerate().all(|(index, wanted)| {
        let from = DeviceAddr(upload.to.address).plus(index * COMPARED_AT_ONCE);
        // SAFETY: the upload is about to write the source.
        let fetched = unsafe { upload.device.peek(&mut buffer[..wanted.len()], from) };
        fetched.is_ok() && buffer[..wanted.len()] == *wanted
    })
}

impl WasteFinder {
    /// The range's last copy, if that moved the same bytes.
    fn equal_copy(&self, transfer: &Transfer<'_>, hash: u64) -> Option<LastCopy> {
        let (host, device_address) = addresses(transfer);
        let last = self.copies.get(&(transfer.device.number(), host))?;
        // A routine may copy one host buffer to or from many blocks.
        let is_same_block =
            matches!(transfer.cause, Cause::Item(_)) || last.device_address == device_address;
        (last.hash == hash && last.len == transfer.len && is_same_block).then_some(*last)
    }

    /// Notes that a kernel or a routine may have used any memory of a device's.
    pub(super) fn record_use(&mut self) {
        self.epoch += 1;
    }

    /// Notes that the program holds a device's address, which it may use in any way from now on.
    pub(super) fn record_device_pointer(&mut self) {
        self.has_device_pointers = true;
    }

    /// For a download that is too small to judge.
    pub(super) fn record_small_fetch(&mut self, transfer: &Transfer<'_>) {
        let key: (usize, usize) = (transfer.device.number(), transfer.to.address);
        self.mapping_at(key).into_iter().for_each(|mapping| mapping.is_fetched = true);
    }

    /// Whether kernels are known to be all that uses the devices' memory.
    pub(super) fn sees_every_use(&self) -> bool {
        self.has_launched && !self.has_device_pointers
    }

    /// Whether the rest of the run has left this waste's advice sound.
    pub(super) fn stands(&self, occasion: &Occasion) -> bool {
        let (addresses, names) = &self.written;
        match occasion.waste {
            Waste::UnchangedOnDevice => {
                !addresses.contains(&occasion.address) && !names.contains(occasion.subject.name)
            }
            Waste::UnusedCopy => {
                self.sees_every_use() && self.other_uploads[&occasion.subject] == 0
            }
            _ => true,
        }
    }

    fn mapping_at(&mut self, (device, host): (usize, usize)) -> Option<&mut LiveMapping> {
        let (&(_, start), mapping) =
            self.live.range_mut((device, 0)..=(device, host)).next_back()?;
        (host - start < mapping.len).then_some(mapping)
    }

    fn add(&mut self, occasion: Occasion, len: usize, time: u64) {
        if self.copies_wasted.len() < MOST_RANGES || self.copies_wasted.contains_key(&occasion) {
            self.copies_wasted.entry(occasion).or_default().add(len, time);
        }
    }

    /// For a copy whose bytes are about to be lost.
    fn judge_upload(&mut self, copy: LastCopy) {
        if let Some((_, occasion, time)) = copy.if_unused.filter(|it| it.0 == self.epoch) {
            self.add(occasion, copy.len, time);
            self.other_uploads.entry(occasion.subject).and_modify(|count| *count -= 1);
        }
    }

    pub(super) fn record(
        &mut self,
        subject: Subject,
        transfer: &Transfer<'_>,
        sent: Sent,
        is_update: bool,
        time: u64,
    ) {
        let (&Transfer { action, len, .. }, (host, device_address)) =
            (transfer, addresses(transfer));
        let key: (usize, usize) = (transfer.device.number(), host);
        let is_item: bool = matches!(transfer.cause, Cause::Item(_));
        let mapping: Option<(Subject, bool)> =
            self.mapping_at(key).filter(|_| is_item).map(|mapping| {
                mapping.nanoseconds += time;
                mapping.is_fetched |= action == Movement::ToHost;
                (mapping.subject, mapping.is_fetched)
            });
        let mapper: Option<Subject> = mapping.map(|(mapper, _)| mapper);
        let occasion = |waste: Waste| {
            let address: usize = if waste == Waste::UnchangedOnDevice { host } else { 0 };
            Occasion { subject, waste, mapper, is_update, address }
        };

        let equal: Option<LastCopy> = self.equal_copy(transfer, sent.hash);
        let waste =
            equal.filter(|_| !sent.is_needed).and_then(|last| match (last.action, action) {
                (Movement::ToDevice, Movement::ToDevice) => Some(Waste::SentAgain),
                (_, Movement::ToDevice) => Some(Waste::UnchangedOnHost),
                // A kernel has computed it afresh.
                _ if last.is_remapped => None,
                (Movement::ToDevice, _) if !is_update => Some(Waste::UnchangedOnDevice),
                _ => Some(Waste::FetchedUnchanged),
            });
        if let Some(waste) = waste {
            self.add(occasion(waste), len, time);
        } else if action == Movement::ToHost && self.written.0.len() < MOST_RANGES {
            self.written.0.insert(host);
            self.written.1.extend(Some(subject.name).filter(|&name| name != UNNAMED));
        }

        // A fetch of any part of a mapping may have used an upload.
        let is_unread: bool = action == Movement::ToDevice && matches!(mapping, Some((_, false)));
        if action == Movement::ToDevice {
            *self.other_uploads.entry(subject).or_default() += 1;
        }
        let if_unused =
            (is_unread && waste.is_none()).then(|| (self.epoch, occasion(Waste::UnusedCopy), time));

        if self.copies.len() >= MOST_RANGES {
            self.copies.clear();
        }
        let copy = LastCopy {
            action,
            len,
            hash: sent.hash,
            device_address,
            is_remapped: false,
            if_unused,
        };
        if let Some(replaced) = self.copies.insert(key, copy)
            && is_unread
            && equal.is_none()
            && replaced.len <= len
        {
            self.judge_upload(replaced);
        }
    }

    /// `time` is what its memory took to allocate.
    pub(super) fn record_mapping(
        &mut self,
        subject: Subject,
        device: usize,
        range: HostRange,
        time: u64,
    ) {
        let (start, len) = (range.start().0, range.len());
        if len < LEAST_BYTES {
            return;
        }
        let inside = self.copies.range_mut((device, start)..(device, range.end().0));
        inside.for_each(|(_, copy)| copy.is_remapped = true);
        let mapping =
            LiveMapping { subject, len, epoch: self.epoch, is_fetched: false, nanoseconds: time };
        self.live.insert((device, start), mapping);

        if self.mappings.len() >= MOST_RANGES {
            self.mappings.clear();
        }
        let count: &mut u64 = self.mappings.entry((subject, [device, start, len])).or_default();
        *count += 1;
        let unreported: u64 = match *count {
            ..LOOP_MAPPINGS => 0,
            LOOP_MAPPINGS => LOOP_MAPPINGS,
            _ => 1,
        };

        let mapper: &mut Mapper = self.mappers.entry(subject).or_default();
        mapper.made += 1;
        let nanoseconds: u64 = if unreported > 0 { time } else { 0 };
        mapper.repeated.absorb(Totals {
            calls: unreported,
            bytes: unreported * len as u64,
            nanoseconds,
        });
    }

    pub(super) fn record_unmapping(&mut self, device: usize, start: usize) {
        let Some(mapping) = self.live.remove(&(device, start)) else { return };
        let inside = self.copies.range_mut((device, start)..(device, start + mapping.len));
        let uploads =
            inside.map(|(_, copy)| LastCopy { if_unused: copy.if_unused.take(), ..*copy });
        let uploads: Vec<LastCopy> = uploads.filter(|copy| copy.if_unused.is_some()).collect();
        if mapping.is_fetched {
            return;
        }

        uploads.into_iter().for_each(|copy| self.judge_upload(copy));
        if mapping.epoch == self.epoch {
            self.mappers
                .entry(mapping.subject)
                .or_default()
                .unused
                .add(mapping.len, mapping.nanoseconds);
        }
    }

    /// Judges what is still mapped as the process ends.
    pub(super) fn unmap_all(&mut self) {
        while let Some(&(device, start)) = self.live.keys().next() {
            self.record_unmapping(device, start);
        }
    }
}
