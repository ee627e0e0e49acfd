//! Translating the host's function and virtual-table addresses for calls inside a kernel.

use crate::shared;

/// The device's version of `size` host bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct IndirectTarget {
    pub(crate) size: usize,
    pub(crate) device: usize,
}

/// The address on `DEVICE` for `host`. Any other address is the device's already.
pub(crate) extern "C" fn lookup<const DEVICE: usize>(host: usize) -> usize {
    let shared = shared::lock();
    match shared.indirect_targets.range((DEVICE, 0)..=(DEVICE, host)).next_back() {
        Some((&(_, start), target)) if host - start < target.size => target.device + (host - start),
        _ => host,
    }
}
