//! The profile and the trace, for any front end. Nothing here is a stable interface.

mod names;
mod profile;
mod trace;

use std::sync::Arc;

use offramp_diagnostics::Symbolizer;
use offramp_runtime::internal::Tool;
use offramp_system::{environment, stderr};

pub use crate::profile::Profile;
pub use crate::trace::Trace;

/// The tools that `LIBOMPTARGET_PROFILE` and `OFFRAMP_PROFILE` turn on. They belong last among a
/// runtime's, so that their times hold no other tool's work.
///
/// Without a `symbolizer`, a call that comes with no location is known only by its address.
pub fn from_environment(symbolizer: Option<Symbolizer>) -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    if let Some(path) = environment::path("LIBOMPTARGET_PROFILE") {
        tools.push(Arc::new(Trace::new(&path, symbolizer.clone())));
    }
    let is_profiling: Option<bool> =
        environment::setting("OFFRAMP_PROFILE", "a boolean", environment::boolean, &stderr::warn);
    if is_profiling == Some(true) {
        tools.push(Arc::new(Profile::new(symbolizer)));
    }
    tools
}
