//! The functions that AdaptiveCpp's compiled code registers its HCF objects with.
//!
//! They are in a library of their own, so that a process which uses AdaptiveCpp beside the OpenMP
//! drop-in keeps its own. It only holds the objects: every runtime in the process reads them from here.

use std::ffi::c_void;
use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_core::hcf::ObjectId;
use offramp_core::registry::{LibraryId, ObjectRegistry, Unit};
use offramp_runtime::internal::{ListObjects, VisitObject, dump_object};
use offramp_system::fork::ForkMutex;

/// A child of `fork` that got the lock held would hang in its destructors, which unregister.
static REGISTRY: ForkMutex<ObjectRegistry> = ForkMutex::new();

/// Moves, under the lock, whenever the set of objects does.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// The caller has no way to hear of a failure, and the program's other objects are still of use.
fn report(level: &str, message: impl Display) {
    let message: String = message.to_string().replace(char::is_control, "?");
    // A closed standard error must not stop the program.
    let _ = writeln!(std::io::stderr(), "offramp: {level}: {message}");
}

/// Registers an object, and copies it, so that it does not depend on its library staying loaded.
///
/// # Safety
/// `bytes` must be null, or readable for `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __acpp_register_hcf(bytes: *const u8, size: usize) {
    if bytes.is_null() || isize::try_from(size).is_err() {
        return report("error", format_args!("no HCF object of {size} bytes is at {bytes:p}"));
    }
    // SAFETY: the caller's promise.
    let unit: Arc<Unit> = match Unit::parse(unsafe { std::slice::from_raw_parts(bytes, size) }) {
        Ok(unit) => unit,
        Err(why) => {
            return report("error", format_args!("the HCF object at {bytes:p} is ignored: {why}"));
        }
    };

    let id: ObjectId = unit.object.id;
    let mut registry = REGISTRY.lock();
    let is_new: bool = registry.object(id).is_none();
    let outcome = registry.register(&unit);
    if is_new {
        GENERATION.fetch_add(1, Ordering::Release);
    } else if outcome.is_ok() {
        // The scan repeats what a constructor does, and only the destructor will unregister.
        registry.unregister(id);
    }
    drop(registry);

    if let Err(conflict) = outcome {
        return report("error", conflict);
    }
    for entry in unit.object.malformed.iter().filter(|_| is_new) {
        report("warning", format_args!("in HCF object {id}, {entry}"));
    }
    dump_object(&unit).unwrap_or_else(|why| report("warning", why));
}

/// Unregisters an object, however often it was registered. An id that is unknown is harmless.
#[unsafe(no_mangle)]
pub extern "C" fn __acpp_unregister_hcf(id: usize) {
    let mut registry = REGISTRY.lock();
    registry.unregister(ObjectId(id as u64));
    GENERATION.fetch_add(1, Ordering::Release);
}

/// How a runtime reads the objects. It is not for programs.
///
/// The runtime may be of another release, linked into a Rust program, so a change of signature or
/// meaning needs a new name.
///
/// # Safety
/// `visit` must accept `context`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offramp_acpp_objects(
    known: u64,
    visit: VisitObject,
    context: *mut c_void,
) -> u64 {
    const _: ListObjects = offramp_acpp_objects;
    if GENERATION.load(Ordering::Acquire) == known {
        return known;
    }
    let registry = REGISTRY.lock();
    let objects: Vec<(LibraryId, Arc<Unit>)> = registry.objects();
    let generation: u64 = GENERATION.load(Ordering::Acquire);
    drop(registry);
    for (serial, unit) in objects {
        // SAFETY: the caller's promise, and the bytes live through the call.
        unsafe { visit(context, serial.0, unit.bytes.as_ptr(), unit.bytes.len()) };
    }
    generation
}
