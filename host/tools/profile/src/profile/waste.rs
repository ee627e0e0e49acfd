//! Finding copies and mappings that a program could do without, by a hash of what each copy moves.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};
use std::sync::MutexGuard;
use std::{ptr, slice};

use hashbrown::HashMap;
use offramp_core::{DeviceAddr, HostRange};
use offramp_runtime::internal::{Action, Cause, Transfer};

use super::{Subject, Tables, Totals};

/// Smaller items are flags, sums and Fortran's descriptors, which often repeat and must still move.
const LEAST_BYTES: usize = 128;
/// A range that one line maps this often is mapped in a loop.
const LOOP_MAPPINGS: u64 = 3;
/// With more ranges on record than this, all are forgotten.
const MOST_RANGES: usize = 1 << 18;
const COMPARED_AT_ONCE: usize = 1 << 20;

/// In the order of the report. Curing the first often cures the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Waste {
    MappedInLoop,
    SentAgain,
    FetchedAgain,
    /// It came back from the device as it went there.
    UnchangedOnDevice,
    /// It went back to the device as it came from there.
    UnchangedOnHost,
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
    action: Action,
    len: usize,
    hash: u64,
    device_address: usize,
    /// Whether the device's copy has been made anew since.
    is_remapped: bool,
}

#[derive(Default)]
pub(super) struct WasteFinder {
    /// By device and host address.
    copies: BTreeMap<(usize, usize), LastCopy>,
    /// How often a line has mapped a range, by device, start and length.
    mappings: HashMap<(Subject, [usize; 3]), u64>,
    pub(super) findings: HashMap<(Subject, Waste), Totals>,
}

/// The copy's host address and device address.
fn addresses(transfer: &Transfer<'_>) -> (usize, usize) {
    let (to, from) = (transfer.to.address, transfer.from.address);
    if transfer.action == Action::ToHost { (to, from) } else { (from, to) }
}

/// The copy must not be empty.
fn host_bytes<'a>(transfer: &'a Transfer<'_>) -> &'a [u8] {
    // SAFETY: the program has promised these bytes to the copy, which this thread is in.
    unsafe {
        slice::from_raw_parts(ptr::with_exposed_provenance(addresses(transfer).0), transfer.len)
    }
}

fn hash_if(transfer: &Transfer<'_>, action: Action) -> Option<u64> {
    (transfer.action == action && transfer.len >= LEAST_BYTES).then(|| {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        hasher.write(host_bytes(transfer));
        hasher.finish()
    })
}

/// Looks at a copy to a device that is about to start.
pub(super) fn examine_upload<'a>(
    transfer: &Transfer<'_>,
    tables: impl FnOnce() -> MutexGuard<'a, Tables>,
) -> Option<Sent> {
    let hash = hash_if(transfer, Action::ToDevice)?;
    let last = tables().waste.equal_copy(transfer, hash);
    // The same bytes may be sent to undo what a kernel wrote.
    let is_needed = last.is_none_or(|last| !last.is_remapped && !device_has(transfer));
    Some(Sent { hash, is_needed })
}

/// Looks at a copy to the host that has just ended.
pub(super) fn examine_download(transfer: &Transfer<'_>) -> Option<Sent> {
    hash_if(transfer, Action::ToHost).map(|hash| Sent { hash, is_needed: false })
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

    pub(super) fn record(
        &mut self,
        subject: Subject,
        transfer: &Transfer<'_>,
        sent: Sent,
        time: u64,
    ) {
        let last = self.equal_copy(transfer, sent.hash).filter(|_| !sent.is_needed);
        let waste = last.and_then(|last| match (last.action, transfer.action) {
            (Action::ToDevice, Action::ToDevice) => Some(Waste::SentAgain),
            (_, Action::ToDevice) => Some(Waste::UnchangedOnHost),
            // A kernel has computed it afresh.
            _ if last.is_remapped => None,
            (Action::ToDevice, _) => Some(Waste::UnchangedOnDevice),
            _ => Some(Waste::FetchedAgain),
        });

        if let Some(waste) = waste {
            self.findings.entry((subject, waste)).or_default().add(transfer.len, time);
        }

        if self.copies.len() >= MOST_RANGES {
            self.copies.clear();
        }
        let (&Transfer { action, len, .. }, (host, device_address)) =
            (transfer, addresses(transfer));
        let copy = LastCopy { action, len, hash: sent.hash, device_address, is_remapped: false };
        self.copies.insert((transfer.device.number(), host), copy);
    }

    pub(super) fn record_mapping(&mut self, subject: Subject, device: usize, range: HostRange) {
        if range.len() < LEAST_BYTES {
            return;
        }
        let inside = self.copies.range_mut((device, range.start().0)..(device, range.end().0));
        inside.for_each(|(_, copy)| copy.is_remapped = true);

        if self.mappings.len() >= MOST_RANGES {
            self.mappings.clear();
        }
        let count = self.mappings.entry((subject, [device, range.start().0, range.len()]));
        let count = *count.and_modify(|count| *count += 1).or_insert(1);
        let unreported = match count {
            ..LOOP_MAPPINGS => return,
            LOOP_MAPPINGS => LOOP_MAPPINGS,
            _ => 1,
        };
        let totals = self.findings.entry((subject, Waste::MappedInLoop)).or_default();
        totals.calls += unreported;
        totals.bytes += unreported * range.len() as u64;
    }
}
