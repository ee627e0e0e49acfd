//! The errors: working out what an address is, and putting the mistake into words. Each ends the
//! program, and must be called with no device's state locked.

mod host;
mod kernels;
mod owners;

pub(crate) use self::host::{host_touches, unless_copyable, unless_freeable, unless_on_host};
pub(crate) use self::kernels::{damage, failed, trouble};
pub(crate) use self::owners::owner_of;
