//! The plugin's one lock, and what it guards.
//!
//! It is never held across a call to the loader or into a kernel.

use std::collections::BTreeMap;
use std::sync::Weak;

use offramp_system::fork::ForkMutex;
use offramp_system::sync::MutexGuard;

use crate::image::ImageCopy;
use crate::indirect::IndirectTarget;

#[derive(Default)]
pub(crate) struct SharedState {
    /// By device and library, so that threads that race to load an image open the same file.
    pub(crate) copies: BTreeMap<(usize, u64), Weak<ImageCopy>>,
    /// By device and host address.
    pub(crate) indirect_targets: BTreeMap<(usize, usize), IndirectTarget>,
}

#[inline]
pub(crate) fn lock() -> MutexGuard<'static, SharedState> {
    static SHARED: ForkMutex<SharedState> = ForkMutex::new();
    SHARED.lock()
}
