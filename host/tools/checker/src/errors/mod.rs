//! The errors: working out what an address is, and putting the mistake into words. Each
//! must be called with no device's state locked.

mod host;
mod kernels;
mod owners;

pub(crate) use self::host::{host_touches, unless_copyable, unless_freeable, unless_on_host};
pub(crate) use self::kernels::{add_pointer, bad_address, calls_host, damage, failed, trouble};
pub(crate) use self::owners::{outside, owner_of};
