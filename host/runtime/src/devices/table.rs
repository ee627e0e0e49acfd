//! One device's mapping table, behind its lock.

use hashbrown::HashMap;
use offramp_core::mapping::{MapError, Owner, Plan, Progress, Table};
use offramp_core::registry::{LibraryId, OffloadEntry};
use offramp_core::{DeviceAddr, HostAddr};

use super::leases::GrantedLeases;
use crate::error::Result;
use crate::lock::{Condvar, Guard, Lock, MutexGuard};

/// What a device's lock guards.
pub(crate) struct DataEnvironment {
    pub(crate) table: Table,
    /// Threads that wait for a commit. Waking none still costs a system call, so they are counted.
    waiters: usize,
    leases: GrantedLeases,
    /// The `declare target` variables that are mapped, by library. Any thread may map or unmap them
    /// at any moment, and a new library may get the same addresses on both sides.
    variables: HashMap<LibraryId, Vec<(HostAddr, DeviceAddr)>>,
    /// Holds the blocks that ending a lease frees, until the next trim.
    spare: Plan,
}

impl DataEnvironment {
    pub(crate) fn has_waiters(&self) -> bool {
        self.waiters > 0
    }

    pub(crate) fn end_leases(&mut self) {
        self.leases.end_all(&mut self.table, &mut self.spare);
    }

    pub(super) fn leases(&mut self) -> (&mut GrantedLeases, &mut Table, &mut Plan) {
        (&mut self.leases, &mut self.table, &mut self.spare)
    }

    /// Drops the work of threads that will never finish it.
    pub(super) fn abandon_work(&mut self) {
        self.end_leases();
        self.table.abandon_constructs(&mut self.spare);
        self.waiters = 0;
    }
}

/// The library's variables are no longer wanted on the device.
pub(crate) struct Unmapped;

pub(crate) struct SharedTable {
    environment: Lock<DataEnvironment>,
    committed: Condvar,
}

/// What `LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD` allows. It is read once, so that a bad value gets one warning.
fn largest_pooled() -> usize {
    use offramp_system::{environment, stderr, sync::RaceCell};

    static LARGEST: RaceCell<Option<u64>> = RaceCell::new();
    let name: &str = "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD";
    let read = || environment::setting(name, "a size", environment::size, &stderr::warn);
    LARGEST.get_or_init(read).map_or(usize::MAX, |bytes| bytes as usize)
}

impl SharedTable {
    pub(super) fn new(pool_cap: usize) -> Self {
        let environment = DataEnvironment {
            table: Table::new(pool_cap).pooling_up_to(largest_pooled()),
            waiters: 0,
            leases: GrantedLeases::default(),
            variables: HashMap::new(),
            spare: Plan::default(),
        };
        Self { environment: Lock::new(environment), committed: Condvar::new() }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn lock(&self) -> Guard<'_, DataEnvironment> {
        self.environment.lock()
    }

    pub(super) fn hold(&self) -> MutexGuard<'_, DataEnvironment> {
        self.environment.lock_beside_others()
    }

    /// Locks the table, and repeats `attempt` until no other construct is in its way.
    #[inline]
    pub(crate) fn decide(
        &self,
        mut attempt: impl FnMut(&mut Table) -> Result<Progress, MapError>,
    ) -> Result<Guard<'_, DataEnvironment>> {
        let mut environment = self.lock();
        while attempt(&mut environment.table)? == Progress::Blocked {
            if environment.leases.is_empty() {
                environment.waiters += 1;
                environment = environment.wait(&self.committed);
                environment.waiters -= 1;
            } else {
                environment.end_leases();
            }
        }
        Ok(environment)
    }

    /// Follows a change that may unblock other constructs.
    #[inline]
    pub(crate) fn wake_waiters(&self, environment: &DataEnvironment) {
        if environment.has_waiters() {
            self.committed.notify_all();
        }
    }

    /// A plan whose surplus is all the memory that was kept for reuse.
    pub(super) fn trim(&self) -> Plan {
        let mut environment = self.lock();
        let mut plan: Plan = std::mem::take(&mut environment.spare);
        environment.table.trim(&mut plan);
        plan
    }

    /// Lets [`SharedTable::map_variable`] map the library's variables, until they are unmapped.
    pub(crate) fn admit_variables(&self, id: LibraryId) {
        self.lock().variables.insert(id, Vec::new());
    }

    pub(crate) fn map_variable(
        &self,
        id: LibraryId,
        entry: &OffloadEntry,
        symbol: DeviceAddr,
    ) -> Result<(), Unmapped> {
        let mut environment = self.lock();
        environment.variables.get_mut(&id).ok_or(Unmapped)?.push((entry.host.start(), symbol));
        // Several libraries may list one variable, if it is inline or a template's. The first wins.
        let _ = environment.table.associate(entry.host, symbol, Owner::Image, entry.label);
        Ok(())
    }

    pub(crate) fn unmap_variables(&self, id: LibraryId) {
        let mut environment = self.lock();
        let Some(variables) = environment.variables.remove(&id) else { return };
        environment.end_leases();
        for (host, symbol) in variables {
            environment.table.forget_global(host, symbol);
        }
    }
}
