//! Where a backend comes from. A plugin's C table is one kind of backend.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offramp_plugin::table::{
    Binding, Description, Direction, Foreign, Image, Launch, Load, MemoryKind, Queue, Role, Shape,
    SymbolKind, Table,
};
use offramp_plugin::{Driver, Failure, catalog};
use offramp_system::loader::{Resolve, Scope};

use super::Backend;
use crate::lock;

/// A plugin that has not been opened.
#[derive(Clone)]
pub enum PluginSource {
    /// A backend that is ready.
    Value(Arc<dyn Backend>),
    /// The table of a plugin that is linked into the program.
    Table(&'static Table),
    /// A plugin's shared library, which the user trusts. It is never unloaded.
    File(PathBuf),
}

impl PluginSource {
    /// The plugin `name` of the installation whose plugins are in `folder`.
    pub fn installed(folder: &Path, name: &str) -> Self {
        Self::File(catalog::file(folder, name))
    }

    /// The backend of the plugin `name`, or why there is none. This may call the loader.
    pub fn open(&self, name: &str) -> Result<Arc<dyn Backend>, String> {
        lock::debug_assert_none_held();
        let table: *const Table = match self {
            Self::Value(backend) => return Ok(Arc::clone(backend)),
            Self::Table(table) => *table,
            Self::File(path) => table_in(path, name)?,
        };

        // SAFETY: the table is a trusted plugin's, which stays loaded.
        let driver: Driver = unsafe { Driver::new(table) }.map_err(|why| why.to_string())?;
        Ok(Arc::new(TableBackend(driver)))
    }
}

fn table_in(path: &Path, name: &str) -> Result<*const Table, String> {
    let symbol: String = catalog::entry_point(name);
    let symbol_name = CString::new(&*symbol).map_err(|why| why.to_string())?;
    // SAFETY: the user installed the file as a plugin, so its constructors are trusted and its
    // entry point has this signature.
    unsafe {
        let entry: Option<unsafe extern "C" fn() -> *const Table> =
            Scope::open(path, Resolve::Now)?.function(&symbol_name);
        Ok(entry.ok_or_else(|| format!("{} lacks the function `{symbol}`", path.display()))?())
    }
}

/// A plugin's C table as a backend.
struct TableBackend(Driver);

impl Backend for TableBackend {
    crate::forward_backend!(0: recognizes start describe rank open load_image unload_image);
    crate::forward_backend!(0: find_symbol allocate release copy launch synchronize numbered);
    crate::forward_backend!(0: binds bind copies_between copy_between links list_symbols link);
    crate::forward_backend!(0: library_added library_removed interop query choose_grid);
    crate::forward_backend!(0: has_streams fill record_event time_events release_event);

    fn queries(&self, _device: i32) -> bool {
        self.0.queries()
    }
}
