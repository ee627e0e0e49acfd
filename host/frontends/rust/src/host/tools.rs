//! The profile and the trace of a Rust program.
//!
//! A program may make many runtimes, and may never drop one. So they share the process's tools, which
//! finish when it exits.

use std::sync::Arc;

use offramp_diagnostics::unused;
use offramp_runtime::internal::{Shutdown, Tool};
use offramp_system::loader::Scope;
use offramp_system::sync::RaceCell;
use offramp_system::{process, stderr};

static TOOLS: RaceCell<Vec<Arc<dyn Tool>>> = RaceCell::new();

/// Those that the environment asks for.
pub(super) fn of_process() -> &'static [Arc<dyn Tool>] {
    let make = || TOOLS.set(offramp_profile::from_environment(None)).inspect(|tools| start(tools));
    TOOLS.get().unwrap_or_else(|| make().unwrap_or_else(|first| first))
}

fn start(tools: &[Arc<dyn Tool>]) {
    extern "C" fn finish() {
        of_process().iter().rev().for_each(|tool| tool.finish(Shutdown::Exit));
    }

    if unused::is_check_asked_for() {
        stderr::warn(format_args!(
            "nothing that uses the Rust API is checked: that is only for OpenMP"
        ));
    }
    if tools.is_empty() {
        return;
    }
    process::at_exit(finish);

    // `offramp run` has preloaded the drop-in library, which would say that the tools had no work.
    // SAFETY: that library's function of this name takes and gives nothing.
    let note: Option<extern "C" fn()> =
        unsafe { Scope::GLOBAL.function(c"offramp_note_device_code") };
    note.into_iter().for_each(|note| note());
}
