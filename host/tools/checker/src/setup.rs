//! Putting a checker into a runtime's settings.

use std::path::Path;
use std::sync::Arc;

use offramp_core::check::{Level, Policy};
use offramp_diagnostics::Symbolizer;
use offramp_runtime::internal::{Config, PluginSource};
use offramp_system::stderr;
use offramp_worker::Workers;

use crate::arena::GuardedArena;
use crate::backend::{CheckedBackend, Unchecked};
use crate::calls::CallChecks;
use crate::checker::{Checker, PLUGIN};
use crate::devices;

fn read_policy() -> Policy {
    let mut policy = Policy::default();
    for (name, level) in
        [("OFFRAMP_CHECK_ALLOW", Level::Allow), ("OFFRAMP_CHECK_DENY", Level::Deny)]
    {
        let list = std::env::var_os(name).unwrap_or_default();
        for word in list.to_string_lossy().split(',').filter(|word| !word.trim().is_empty()) {
            match word.parse() {
                Ok(selector) => policy.0.push((selector, level)),
                Err(why) => stderr::warn(format_args!("part of {name} is ignored: {why}")),
            }
        }
    }
    policy
}

/// The plugin that the workers run.
fn choose_plugin(selected: &[String]) -> &'static str {
    let name = if selected.first().is_some_and(|first| first == "sim") { "sim" } else { "cpu" };
    for other in selected.iter().filter(|&other| other != name && other != PLUGIN) {
        stderr::warn(format_args!(
            "OFFRAMP_DEVICES names `{other}`, but only `{name}` is checked and used"
        ));
    }
    name
}

/// Adds a new checker to `config`, with checked devices in place of those that it selects.
///
/// `folder` has an installation's plugins. An error ends the program, just after `before_stop`.
pub fn install(config: &mut Config, folder: &Path, before_stop: fn()) {
    let plugin: &str = choose_plugin(config.selection.as_deref().unwrap_or_default());
    let workers: Arc<Workers> = Workers::new(folder.into(), plugin, GuardedArena::boxed);
    let symbolizer = Symbolizer::in_folder(folder);
    let checker =
        Arc::new(Checker::new(Arc::clone(&workers), symbolizer, read_policy(), before_stop));

    let weak = Arc::downgrade(&checker);
    workers.before_exit(move || weak.upgrade().iter().for_each(|it| devices::report_at_exit(it)));

    let checked = PluginSource::Value(Arc::new(CheckedBackend::new(&checker)));
    config.linked_plugins = vec![(PLUGIN.into(), checked)];
    if let Ok(local) = workers.local() {
        let unchecked = PluginSource::Value(Arc::new(Unchecked::new(&checker, local)));
        config.linked_plugins.push((plugin.into(), unchecked));
    }
    config.selection = Some(config.linked_plugins.iter().map(|(name, _)| name.clone()).collect());
    config.tools.push(Arc::new(CallChecks::new(checker)));
}
