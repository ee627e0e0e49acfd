//! Keeping the runtime usable on both sides of a `fork`.

use std::sync::RwLockWriteGuard;
use std::sync::atomic::Ordering;

use offramp_plugin::table;

use crate::device::{Data, Device};
use crate::lock::MutexGuard;
use crate::process;
use crate::runtime::{Runtime, State};

/// Every lock of a runtime, so that no other thread holds one at the moment of a `fork`. The parent
/// drops it.
pub struct ForkGuard<'a> {
    runtime: &'a Runtime,
    _loader: RwLockWriteGuard<'static, ()>,
    state: MutexGuard<'a, State>,
    devices: Vec<(&'a Device, MutexGuard<'a, Data>)>,
}

impl Runtime {
    /// Takes every lock. No other thread holds two, so the order cannot deadlock. One lock is the whole
    /// process's, so a thread may hold only one runtime this way.
    pub fn hold_for_fork(&self) -> ForkGuard<'_> {
        let _loader = process::exclude_readers();
        let state = self.state.lock_beside_others();
        let devices =
            self.devices().map(|device| (device, device.data.lock_beside_others())).collect();
        ForkGuard { runtime: self, _loader, state, devices }
    }
}

impl ForkGuard<'_> {
    /// Drops the unfinished work of the threads that the child does not have, and lets go.
    pub fn release_in_child(mut self) {
        for (device, data) in &mut self.devices {
            let data: &mut Data = data;
            data.end_leases();
            data.table.abandon_constructs(&mut data.spare);
            data.waiters = 0;
            device.lost.store(!device.description.has(table::SURVIVES_FORK), Ordering::Relaxed);
        }
        self.runtime.note_change(&self.state);
    }
}
