//! Finding plugins and opening them. Nothing here starts one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use offramp_core::image::{Format, Image};
use offramp_core::registry::{Library, Suitability, choose_image};
use offramp_plugin::Failure;
use offramp_plugin::catalog::{self, Opening};
use offramp_plugin::table::{self, Description};
use offramp_system::arch;

use crate::backend::{Backend, PluginSource, view};
use crate::config::Config;
use crate::gate::Gate;

/// A plugin's backend, or why it has none.
pub(super) type Opened = Result<Arc<dyn Backend>, String>;

pub(crate) struct PluginSlot {
    name: String,
    /// Empty while `deferred` has not been opened.
    opened: OnceLock<Opened>,
    deferred: Option<PluginSource>,
    pub(super) started: Gate<Result<Vec<OfferedDevice>, Failure>>,
}

/// A device of a started plugin. It gets a number once it is open.
pub(super) struct OfferedDevice {
    pub(super) index: i32,
    pub(super) description: Result<Description, Failure>,
    /// A plugin may know more of a device once it is open, so this is its description again.
    pub(super) opened: Gate<Result<Description, Failure>>,
}

impl PluginSlot {
    fn new(name: &str, opened: OnceLock<Opened>, deferred: Option<PluginSource>) -> Self {
        Self { name: name.into(), opened, deferred, started: Gate::default() }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn opened(&self) -> Option<&Opened> {
        self.opened.get()
    }

    /// The backend, if it is open and usable.
    pub(crate) fn backend(&self) -> Option<&Arc<dyn Backend>> {
        self.opened.get()?.as_ref().ok()
    }

    /// The backend, if it has started.
    pub(crate) fn running(&self) -> Option<&dyn Backend> {
        self.started.get()?.as_ref().ok().and(self.backend()).map(|backend| &**backend)
    }

    /// Opens a file that was put off, unless `library` has only code for the CPU. Threads that race
    /// here each ask the loader, since waiting for one another could deadlock.
    pub(super) fn open_for(&self, library: Option<&Library>) -> Option<&Opened> {
        let is_for_cpu = |image: &Image| {
            image.format() == Format::Native || image.machine() == arch::ELF_MACHINE
        };
        let source = self.deferred.as_ref().filter(|_| self.opened.get().is_none())?;
        if library.is_some_and(|library| library.images.iter().all(is_for_cpu)) {
            return None;
        }
        let opened: Opened = source.open(&self.name);
        Some(self.opened.get_or_init(|| opened))
    }
}

/// The plugins that a runtime was configured with, including those that cannot be used.
pub(crate) struct Plugins(Vec<PluginSlot>);

impl Plugins {
    /// Also gives a warning for each setting that is ignored.
    pub(crate) fn discover(config: &Config) -> (Self, Vec<String>) {
        let (sources, mut warnings) = sources(config);
        let found = sources.iter().map(|(name, _)| name.as_str());
        let names: Vec<&str> = match &config.selection {
            Some(selection) => selection.iter().map(String::as_str).collect(),
            None => found.clone().filter(|it| catalog::opening(it) != Opening::WhenNamed).collect(),
        };

        let mut plugins: Vec<PluginSlot> = Vec::new();
        for name in names {
            if plugins.iter().any(|plugin| plugin.name == name) {
                continue;
            }
            let source = sources.iter().find(|(found, _)| found == name).map(|(_, source)| source);
            plugins.push(match (source, catalog::opening(name)) {
                (Some(file @ PluginSource::File(_)), Opening::ForGpuCode) => {
                    PluginSlot::new(name, OnceLock::new(), Some(file.clone()))
                }
                (Some(source), _) => PluginSlot::new(name, source.open(name).into(), None),
                (None, _) => {
                    let known: String = found.clone().collect::<Vec<&str>>().join(", ");
                    warnings.push(format!(
                        "OFFRAMP_DEVICES names `{name}`, which is not among the plugins found: {known}"
                    ));
                    let file: PathBuf = catalog::file(Path::new(""), name);
                    let why: String = format!("no plugin folder has {}", file.display());
                    PluginSlot::new(name, Err(why).into(), None)
                }
            });
        }
        (Self(plugins), warnings)
    }

    /// Each with its position.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &PluginSlot)> {
        self.0.iter().enumerate()
    }

    pub(crate) fn get(&self, position: usize) -> &PluginSlot {
        &self.0[position]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Config {
    /// The names of all the plugins that could be selected.
    pub fn plugin_names(&self) -> Vec<String> {
        sources(self).0.into_iter().map(|(name, _)| name).collect()
    }
}

/// Every plugin by name, and a warning for each folder that is ignored.
fn sources(config: &Config) -> (Vec<(String, PluginSource)>, Vec<String>) {
    let mut sources: Vec<(String, PluginSource)> = config.linked_plugins.clone();
    let mut warnings: Vec<String> = Vec::new();
    for folder in &config.plugin_folders {
        // A relative folder would let the working directory choose what code runs.
        let listing = if folder.is_absolute() {
            names_in(folder).map_err(|cause| cause.to_string())
        } else {
            Err("it is not an absolute path".into())
        };
        match listing {
            Ok(names) => sources.extend(names.into_iter().map(|name| {
                let source = PluginSource::installed(folder, &name);
                (name, source)
            })),
            Err(cause) => {
                warnings.push(format!("the plugin folder {} is ignored: {cause}", folder.display()))
            }
        }
    }
    (sources, warnings)
}

/// The plugins in `folder`, in order.
fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for entry in folder.read_dir()? {
        names.extend(entry?.file_name().to_str().and_then(catalog::name_in).map(String::from));
    }
    names.sort();
    Ok(names)
}

pub(crate) fn is_recognized(backend: &dyn Backend, image: &Image) -> bool {
    image.defect().is_none() && backend.recognizes(&view(image))
}

pub(super) fn suitability(backend: &dyn Backend, index: i32, image: &Image) -> Suitability {
    if !is_recognized(backend, image) {
        return Suitability::OtherKind;
    }
    match backend.rank(index, &view(image)) {
        Ok(rank) => Suitability::Ranked(rank),
        Err(why) => Suitability::Declined(why.to_string()),
    }
}

/// The index of the library's best image for a device, or why each is declined.
pub(super) fn best_image(
    backend: &dyn Backend,
    index: i32,
    description: &Description,
    library: &Library,
) -> Result<usize, Vec<String>> {
    let sees_host: bool = description.has(table::SEES_HOST);
    choose_image(library, sees_host, |image| suitability(backend, index, image))
}
