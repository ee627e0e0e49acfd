//! The ordinary plugin that a worker runs. The host opens it too, to ask about images and devices.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use offramp_plugin::table::Table;

/// Loads a library for good.
///
/// # Safety
/// Its constructors run.
pub unsafe fn open_library(path: &Path) -> Result<NonNull<libc::c_void>, String> {
    let name = CString::new(path.as_os_str().as_bytes()).map_err(|why| why.to_string())?;
    // SAFETY: the caller's promise. `dlerror` gives this thread's message, or null.
    unsafe {
        NonNull::new(libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NODELETE)).ok_or_else(
            || {
                let why = NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr()));
                why.unwrap_or(c"the loader gave no reason").to_string_lossy().into_owned()
            },
        )
    }
}

/// The table of the plugin `name`, which is installed in `folder`.
pub fn table(folder: &Path, name: &str) -> Result<&'static Table, String> {
    let path = folder.join(format!("libofframp_plugin_{name}.so"));
    let symbol = CString::new(format!("offramp_plugin_{name}")).map_err(|why| why.to_string())?;
    // SAFETY: the file is a plugin of this installation, whose entry point has this signature and
    // gives a whole table of this release.
    unsafe {
        let entry = libc::dlsym(open_library(&path)?.as_ptr(), symbol.as_ptr());
        let entry: Option<extern "C" fn() -> &'static Table> = std::mem::transmute(entry);
        entry.map(|entry| entry()).ok_or_else(|| format!("{} is no plugin", path.display()))
    }
}
