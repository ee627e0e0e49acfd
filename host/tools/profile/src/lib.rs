//! The profile and the trace, for any front end. Nothing here is a stable interface.

mod names;
mod profile;
mod report;
mod trace;

use std::path::{self, PathBuf};
use std::sync::Arc;

use offramp_diagnostics::Symbolizer;
use offramp_runtime::internal::Tool;
use offramp_system::{environment, stderr};

use crate::profile::{Outputs, Profile};
pub use crate::report::Report;
use crate::trace::Trace;

/// The tools that `LIBOMPTARGET_PROFILE`, `OFFRAMP_PROFILE` and `OFFRAMP_PROFILE_REPORT` turn on. They belong last among a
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

    // The program may change its folder before it ends.
    let named = environment::paths("OFFRAMP_PROFILE_REPORT").into_iter();
    let files: Vec<PathBuf> = named.map(|file| path::absolute(&file).unwrap_or(file)).collect();
    let outputs = Outputs { is_printed: is_profiling == Some(true), files };
    if outputs.is_printed || !outputs.files.is_empty() {
        tools.push(Arc::new(Profile::new(outputs, symbolizer)));
    }
    tools
}
