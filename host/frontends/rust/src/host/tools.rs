//! The checker, the profile and the trace of a Rust program.
//!
//! A program may make many runtimes, and may never drop one. So they share the process's tools, which
//! finish when it exits.

use std::sync::Arc;

use offramp_checker::RustChecker;
use offramp_diagnostics::unused;
use offramp_runtime::internal::{Config, PluginSource, Shutdown, Tool};
use offramp_system::loader::Scope;
use offramp_system::sync::RaceCell;
use offramp_system::{process, stderr};

struct Tools {
    all: Vec<Arc<dyn Tool>>,
    /// The simulator with a checker round it.
    simulator: Option<PluginSource>,
}

static TOOLS: RaceCell<Tools> = RaceCell::new();

fn make() -> Tools {
    let simulator = PluginSource::Table(offramp_plugin_sim::offramp_plugin_sim());
    let checker = unused::is_check_asked_for().then(|| {
        RustChecker::new(&simulator, offramp_plugin_sim::offramp_sim_attach, || {
            finish(Shutdown::Abort)
        })
    });
    let checker = checker.and_then(|made| {
        made.inspect_err(|why| stderr::warn(format_args!("nothing is checked: {why}"))).ok()
    });

    let (simulator, tool) = checker.map(|it| (it.simulator, it.tool)).unzip();
    Tools {
        all: tool.into_iter().chain(offramp_profile::from_environment(None)).collect(),
        simulator,
    }
}

fn get() -> &'static Tools {
    TOOLS.get().unwrap_or_else(|| {
        TOOLS.set(make()).inspect(|tools| start(tools)).unwrap_or_else(|first| first)
    })
}

/// Gives `config` the tools that the environment asks for. With the checker, only `sim` is checked, so it goes
/// first unless the program or the user has chosen.
pub(super) fn add_to(config: &mut Config) {
    let Tools { all, simulator } = get();
    config.tools.clone_from(all);
    if let Some(simulator) = simulator {
        config.linked_plugins.retain(|(name, _)| name != "sim");
        config.linked_plugins.push(("sim".into(), simulator.clone()));
        config.selection.get_or_insert_with(|| vec!["sim".into(), "cpu".into()]);
    }
}

fn finish(shutdown: Shutdown) {
    get().all.iter().rev().for_each(|tool| tool.finish(shutdown));
}

fn start(tools: &Tools) {
    extern "C" fn exiting() {
        finish(Shutdown::Exit);
    }

    if tools.all.is_empty() {
        return;
    }
    process::at_exit(exiting);

    // `offramp run` has preloaded the drop-in library, which would say that the tools had no work.
    // SAFETY: that library's function of this name takes and gives nothing.
    let note: Option<extern "C" fn()> =
        unsafe { Scope::GLOBAL.function(c"offramp_note_device_code") };
    note.into_iter().for_each(|note| note());
}
