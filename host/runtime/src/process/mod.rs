//! Questions to the system's loader about the objects in this process.

use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

pub use offramp_system::loader::{LoadedObject, read_constant_string};
pub(crate) use offramp_system::loader::{LoaderCounts, may_hold_loader_lock, read_constant};

/// Lets one thread at a time hold a runtime for a `fork`.
pub(crate) fn exclude_readers() -> RwLockWriteGuard<'static, ()> {
    static FORKING: RwLock<()> = RwLock::new(());
    FORKING.write().unwrap_or_else(PoisonError::into_inner)
}
