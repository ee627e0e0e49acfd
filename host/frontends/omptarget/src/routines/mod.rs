//! The routines of `omp.h`, and LLVM's additions to them.

pub(crate) mod allocation;
pub(crate) mod copies;
mod deferred;
pub(crate) mod devices;
pub(crate) mod interop;
pub(crate) mod logging;
pub(crate) mod presence;
