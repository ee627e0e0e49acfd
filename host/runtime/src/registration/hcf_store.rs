//! What a runtime and `libofframp_acpp.so`, which holds a process's HCF objects, have in common.

use std::ffi::{CStr, c_void};
use std::fs;
use std::path::PathBuf;

use offramp_core::registry::Unit;
use offramp_system::{environment, thread};

pub(super) const LIBRARY: &CStr = c"libofframp_acpp.so";
pub(super) const LIST_OBJECTS: &CStr = c"offramp_acpp_objects";

/// Takes the caller's context, a serial number that is never reused, and an object's bytes.
pub type VisitObject = unsafe extern "C" fn(*mut c_void, u64, *const u8, usize);

/// Gives the library's generation, and unless that is the one passed, visits each object in order.
pub type ListObjects = unsafe extern "C" fn(u64, VisitObject, *mut c_void) -> u64;

/// Writes the object into `ACPP_HCF_DUMP_DIRECTORY`, if that is set.
pub fn dump_object(unit: &Unit) -> Result<(), String> {
    let names = ["ACPP_HCF_DUMP_DIRECTORY", "HIPSYCL_HCF_DUMP_DIRECTORY"];
    let Some(folder) = names.into_iter().find_map(environment::path) else { return Ok(()) };
    let path: PathBuf = folder.join(format!("hipsycl_object_{}.hcf", unit.object.id));

    // Other processes of the same program may be writing or reading it.
    let unfinished: PathBuf = path.with_extension(format!("{}.unfinished", thread::id()));
    let written = fs::create_dir_all(&folder).and_then(|()| fs::write(&unfinished, &unit.bytes));
    written.and_then(|()| fs::rename(&unfinished, &path)).map_err(|why| {
        // It may never have been made.
        let _ = fs::remove_file(&unfinished);
        format!("cannot write {}: {why}", path.display())
    })
}
