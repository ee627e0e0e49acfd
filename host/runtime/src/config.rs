//! What a runtime is made from.

use std::path::PathBuf;
use std::sync::Arc;

use offramp_core::registry::Library;
use offramp_system::environment;
use offramp_system::loader::LoadedObject;

use crate::backend::PluginSource;
use crate::error::Result;
use crate::tools::Tool;

/// Reads the device code of a loaded object that has not registered it yet.
pub type Finder = fn(&LoadedObject) -> Result<Option<Library>>;

/// The settings of a [`Runtime`](crate::internal::Runtime).
#[derive(Clone, Default)]
pub struct Config {
    /// Plugins that need no search, by name. They come before any on disk.
    pub linked_plugins: Vec<(String, PluginSource)>,
    /// Where to look for plugins. The first of each name wins.
    pub plugin_folders: Vec<PathBuf>,
    /// The plugins to use, in order, or `None` for all that need not be asked for.
    pub selection: Option<Vec<String>>,
    /// Who is told what happens, in this order.
    pub tools: Vec<Arc<dyn Tool>>,
    /// How to find device code that is used before it is registered.
    pub finder: Option<Finder>,
}

impl Config {
    /// The settings that `OFFRAMP_PLUGIN_PATH` and `OFFRAMP_DEVICES` give, for an installation whose
    /// libraries are in `lib`.
    pub fn from_environment(lib: Option<PathBuf>) -> Self {
        let named = environment::paths("OFFRAMP_PLUGIN_PATH").into_iter();
        let plugin_folders = named.chain(lib.map(|lib| lib.join("offramp"))).collect();

        let list = environment::text("OFFRAMP_DEVICES").unwrap_or_default();
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        let selection = Some(names.map(String::from).collect::<Vec<String>>());
        Self {
            plugin_folders,
            selection: selection.filter(|names| !names.is_empty()),
            ..Self::default()
        }
    }
}
