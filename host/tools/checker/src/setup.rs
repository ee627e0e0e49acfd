//! Putting a checker into a runtime's settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offramp_diagnostics::Symbolizer;
use offramp_jit::checked::Attach;
use offramp_runtime::internal::{Config, PluginSource, Tool};
use offramp_system::{process, stderr};
use offramp_worker::Workers;

use crate::arena::GuardedArena;
use crate::backend::{CheckedBackend, Unchecked};
use crate::calls::{self, CallChecks};
use crate::checker::{Checker, PLUGIN, SIMULATOR};
use crate::exact::{ExactBackend, SimulatorSource};
use crate::host;
use crate::report::{Findings, Lines};

/// The plugin that the workers run.
const IN_WORKERS: &str = "cpu";

/// Adds a new checker to `config`, with checked devices in place of those that it selects.
///
/// `folder` has an installation's plugins. An error ends the program, just after `before_stop`.
pub fn install(config: &mut Config, folder: &Path, before_stop: fn()) {
    let selected: &[String] = config.selection.as_deref().unwrap_or_default();
    for other in selected.iter().filter(|&it| ![IN_WORKERS, PLUGIN, SIMULATOR].contains(&&**it)) {
        stderr::warn(format_args!(
            "OFFRAMP_DEVICES names `{other}`, but only `cpu` and `sim` are checked and used"
        ));
    }
    let names_cpu: bool = selected.iter().any(|it| it == IN_WORKERS || it == PLUGIN);
    let names_simulator: bool = selected.iter().any(|it| it == SIMULATOR);
    let is_simulator_first: bool = selected.first().is_some_and(|it| it == SIMULATOR);

    let workers: Arc<Workers> = Workers::new(folder.into(), IN_WORKERS, GuardedArena::boxed);
    let lines = Lines::Worker(Symbolizer::in_folder(folder));
    let checker: Arc<Checker> = Checker::new(Arc::clone(&workers), lines, before_stop);
    let weak = Arc::downgrade(&checker);
    workers.before_exit(move || weak.upgrade().iter().for_each(|it| calls::conclude(it)));

    let mut plugins: Vec<(String, PluginSource)> = Vec::new();
    if names_cpu || !names_simulator {
        plugins.push((PLUGIN.into(), PluginSource::Value(Arc::new(CheckedBackend::new(&checker)))));
        if let Ok(local) = workers.local() {
            plugins.push((
                IN_WORKERS.into(),
                PluginSource::Value(Arc::new(Unchecked::new(&checker, local))),
            ));
        }
    }
    if names_simulator || !names_cpu {
        match ExactBackend::new(&checker, SimulatorSource::Installed(folder)) {
            Ok(backend) => {
                let place: usize = if is_simulator_first { 0 } else { plugins.len() };
                plugins.insert(place, (SIMULATOR.into(), PluginSource::Value(Arc::new(backend))));
            }
            Err(why) => stderr::warn(format_args!("GPU code cannot be checked: {why}")),
        }
    }

    config.selection = Some(plugins.iter().map(|(name, _)| name.clone()).collect());
    config.linked_plugins = plugins;
    host::follow_tasks(&checker);
    config.tools.push(Arc::new(CallChecks::new(checker)));
}

/// For the exit of a program that was to be checked, and has had no device code.
pub fn finish_unused() {
    let findings = Findings::from_environment();
    findings.nothing_was_checked();
    if let Some(status) = findings.conclude() {
        process::flush_and_exit(status);
    }
}

/// The checker of a program that has the simulator linked in. All its runtimes share one.
pub struct RustChecker {
    /// What each runtime is to have in place of the simulator.
    pub simulator: PluginSource,
    /// What each is to have among its tools.
    pub tool: Arc<dyn Tool>,
}

impl RustChecker {
    /// `attach` is that of `simulator`. An error ends the program, just after `before_stop`.
    pub fn new(
        simulator: &PluginSource,
        attach: Attach,
        before_stop: fn(),
    ) -> Result<Self, String> {
        let workers: Arc<Workers> = Workers::new(PathBuf::new(), IN_WORKERS, GuardedArena::boxed);
        let checker = Checker::new(workers, Lines::Here(offramp_lines::stack), before_stop);
        let backend = ExactBackend::new(&checker, SimulatorSource::Linked(simulator, attach))?;
        Ok(Self {
            simulator: PluginSource::Value(Arc::new(backend)),
            tool: Arc::new(CallChecks::new(checker)),
        })
    }
}
