//! Calling a plugin with no runtime.

use std::path::Path;

use anyhow::{Context, Result};
use libloading::os::unix::Library;
use offramp_core::image::Image;
use offramp_plugin::table::{self, Table};

/// The table of the plugin in a file that is named as the runtime expects.
///
/// # Safety
/// The file must be a plugin.
pub unsafe fn open_plugin(file: &Path) -> Result<*const Table> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let symbol = stem.strip_prefix("lib").context("a plugin's file starts with `lib`")?;
    // SAFETY: the caller's promise, and the library stays loaded.
    unsafe {
        let library = Library::new(file)?;
        let table = library.get::<extern "C" fn() -> *const Table>(symbol.as_bytes())?();
        library.into_raw();
        Ok(table)
    }
}

pub fn table_image(image: &Image) -> table::Image<'_> {
    table::Image {
        bytes: image.bytes().into(),
        format: image.format() as u32,
        machine: image.machine().into(),
    }
}
