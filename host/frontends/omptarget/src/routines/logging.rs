//! LLVM's routines that ask for a log.

use std::sync::Arc;

use offramp_runtime::internal::Tool;

use crate::global::{self, Global};

/// Replaces the mask of `LIBOMPTARGET_INFO`.
pub(crate) extern "C" fn set_mask(mask: u32) {
    let Global { runtime, log, .. } = global::get();
    log.set_mask(mask);
    if log.is_on() {
        runtime.add_tool(&(Arc::clone(log) as Arc<dyn Tool>));
    }
}

pub(crate) extern "C" fn dump_tables() {
    global::runtime().devices().for_each(offramp_diagnostics::dump_table);
}
