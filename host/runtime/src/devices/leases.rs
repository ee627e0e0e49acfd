//! Launching on resident data with no lock.
//!
//! A thread that keeps launching the same items takes a lease on their entries. It then marks each
//! launch in a flag of its own, so that threads on separate data share no written cache line. A
//! construct that a lease blocks ends them all, and hands any running region real references.

use std::sync::Arc;

use offramp_core::mapping::{Lease, MapItem, MapType, Plan, Table};

use super::device::Device;
use crate::lock::{AtomicU8, Ordering};

const SLOTS: usize = 32;

/// How often a thread must launch the same items before a lease is likely to repay its cost.
const LAUNCHES_BEFORE_LEASE: u32 = if cfg!(loom) { 1 } else { 8 };

const IDLE: u8 = 0;
const RUNNING: u8 = 1;
const ENDED: u8 = 2;

#[repr(align(128))]
struct Flag(AtomicU8);

/// The leases on one device's table.
#[derive(Default)]
pub(super) struct GrantedLeases(Vec<(Arc<Flag>, Lease)>);

impl GrantedLeases {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn end_all(&mut self, table: &mut Table, spare: &mut Plan) {
        for (flag, lease) in self.0.drain(..) {
            table.end_lease(lease, flag.0.swap(ENDED, Ordering::AcqRel) == RUNNING, spare);
        }
    }
}

/// One set of items that a thread has launched lately.
#[derive(Default)]
pub(crate) struct LeaseSlot {
    fingerprint: usize,
    launches: u32,
    flag: Option<Arc<Flag>>,
    device: usize,
    items: Vec<MapItem>,
    parameters: Vec<usize>,
}

/// A thread's leases.
#[derive(Default)]
pub(crate) struct HeldLeases([LeaseSlot; SLOTS]);

impl HeldLeases {
    /// The slot for these items, unless they can never have a lease.
    #[inline]
    pub(crate) fn slot(&mut self, device: &Device, items: &[MapItem]) -> Option<&mut LeaseSlot> {
        let (mut fingerprint, mut kinds) = (device.number(), MapType::NONE);
        for item in items {
            kinds = kinds | item.kind;
            let address = if item.kind.has(MapType::LITERAL) { 0 } else { item.range.start().0 };
            fingerprint = fingerprint.rotate_left(7).wrapping_add(address);
        }
        if !Lease::allows(kinds) {
            return None;
        }

        let mixed = fingerprint.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let pair = (mixed >> (usize::BITS - SLOTS.ilog2())) & !1;
        let [first, second] = self.0[pair..].first_chunk_mut::<2>()?;
        if second.fingerprint == fingerprint {
            return Some(second);
        }
        if first.fingerprint != fingerprint {
            std::mem::swap(first, second);
            (first.fingerprint, first.launches, first.flag) = (fingerprint, 0, None);
        }
        Some(first)
    }
}

/// What a region that began under a lease has when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum AfterLease {
    /// Nothing: the lease has lasted.
    Nothing,
    /// A reference to each of its items, since the lease has ended meanwhile.
    References,
}

impl LeaseSlot {
    /// Whether there is a lease for these very items. If so, the region has begun under it.
    #[inline]
    pub(crate) fn begin(&mut self, device: &Device, items: &[MapItem]) -> bool {
        let Some(flag) = &self.flag else { return false };
        if self.device != device.number() || self.items.len() != items.len() {
            return false;
        }

        let mut parameters = self.parameters.iter_mut();
        for (leased, item) in self.items.iter().zip(items) {
            let parameter =
                if item.kind.has(MapType::PARAMETER) { parameters.next() } else { None };
            if leased.kind != item.kind {
                return false;
            } else if !item.kind.has(MapType::LITERAL) {
                if (leased.base, leased.range) != (item.base, item.range) {
                    return false;
                }
            } else if let Some(parameter) = parameter {
                *parameter = item.base.0;
            }
        }

        if flag.0.compare_exchange(IDLE, RUNNING, Ordering::AcqRel, Ordering::Acquire).is_err() {
            self.flag = None;
            return false;
        }
        true
    }

    /// The kernel's parameters, for a region that has begun.
    #[inline]
    pub(crate) fn parameters(&self) -> &[usize] {
        &self.parameters
    }

    /// Ends the region.
    #[inline]
    pub(crate) fn finish(&self) -> AfterLease {
        let is_kept = |flag: &Arc<Flag>| {
            flag.0.compare_exchange(RUNNING, IDLE, Ordering::AcqRel, Ordering::Acquire).is_ok()
        };
        if self.flag.as_ref().is_some_and(is_kept) {
            AfterLease::Nothing
        } else {
            AfterLease::References
        }
    }

    /// Counts a launch that had no lease and copied nothing, and takes a lease if it is time to.
    #[inline]
    pub(crate) fn count_launch(&mut self, device: &Device, items: &[MapItem]) {
        self.launches += 1;
        if self.launches >= LAUNCHES_BEFORE_LEASE {
            self.take_lease(device, items);
        }
    }

    #[cold]
    fn take_lease(&mut self, device: &Device, items: &[MapItem]) {
        (self.launches, self.flag, self.device) = (0, None, device.number());
        let mut environment = device.table().lock();
        let (GrantedLeases(granted), table, spare) = environment.leases();

        for (_, lease) in granted.extract_if(.., |(flag, _)| Arc::strong_count(flag) == 1) {
            table.end_lease(lease, false, spare);
        }
        if let Some(lease) = table.lease(items, &mut self.parameters) {
            let flag = Arc::new(Flag(AtomicU8::new(IDLE)));
            granted.push((Arc::clone(&flag), lease));
            self.flag = Some(flag);
            items.clone_into(&mut self.items);
        }
    }
}
