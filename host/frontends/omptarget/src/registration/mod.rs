//! Decoding what a program or library registers.

mod binding;
pub(crate) mod scan;

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

use offramp_core::HostAddr;
use offramp_core::image::entries::{Disagreement, Table};
use offramp_core::image::{Image, container};
use offramp_core::registry::{Identity, Library, Requirements};
use offramp_plugin::table;
use offramp_runtime::internal::LoadedObject;

use crate::abi::{self, Descriptor};
use crate::environment::Policy;
use crate::stop::{stop, stop_with};
use crate::watchers::{self, names, ompt};
use crate::{global, libomp};

/// What clang 16 has required on behalf of the library that registers next, or 0.
static PENDING_REQUIREMENTS: AtomicU64 = AtomicU64::new(0);

pub(crate) extern "C" fn initialize() {
    global::get();
}

pub(crate) extern "C" fn start_all() {
    global::runtime().start_all();
}

pub(crate) extern "C" fn require(bits: u64) {
    const STATED: u64 = 1 << 63;
    let earlier = PENDING_REQUIREMENTS.swap(bits | STATED, Ordering::Relaxed);
    if earlier != 0 {
        agree(Requirements::from_bits(earlier), Requirements::from_bits(bits), "one library");
    }
}

fn agree(first: Requirements, second: Requirements, library: &str) {
    if first != second {
        disagree(Disagreement(first, second), library);
    }
}

fn disagree(Disagreement(first, second): Disagreement, library: &str) -> ! {
    let message =
        format_args!("one file of {library} requires {first}, but another requires {second}");
    stop_with(None, message, &["build all with the same `#pragma omp requires`".into()])
}

/// # Safety
/// The descriptor, with its images and entries, must be as a compiler makes them.
pub(crate) unsafe extern "C" fn register(descriptor: Option<&Descriptor>) {
    let global = global::get();
    let required = PENDING_REQUIREMENTS.swap(0, Ordering::Relaxed);
    let Some(descriptor) = descriptor.filter(|_| global.environment.policy != Policy::Disabled)
    else {
        return;
    };
    libomp::find();
    // SAFETY: the caller's promise.
    let (images, table) = unsafe { (images_of(descriptor), descriptor.entries.bytes()) };
    let object =
        images.first().and_then(|image| LoadedObject::holding(HostAddr::of(image.as_ptr())));
    // SAFETY: the caller's promise.
    let mut library = unsafe { decode(&images, table, object.as_ref()) };
    if required != 0 {
        library.requirements = Some(Requirements::from_bits(required));
    }
    let identity = library.identity;
    if !library.images.is_empty() {
        crate::unused::note_device_code();
    }
    crate::check::registering(&library);
    // SAFETY: the caller's promise.
    let id = unsafe { global.runtime.register(library) }.unwrap_or_else(|error| stop(None, &error));
    if global.environment.binds_rank {
        binding::bind(&global.runtime);
    }
    ompt::library_registered(identity);
    if watchers::is_on() {
        names::forget_addresses();
    }
    // The library's constructors may wait for a region that runs on another thread, and that thread
    // cannot load an image while this one holds the loader lock.
    let default = usize::try_from(libomp::default_device()).ok();
    let may_use_any = object.as_ref().is_some_and(may_launch_from_other_threads);
    for device in global.runtime.devices() {
        // Loading on a GPU that the program never uses would cost it a context.
        let is_likely_default =
            Some(device.number()) == default && !device.description().has(table::ACCELERATOR);
        if may_use_any || device.is_in_use() || is_likely_default {
            global.runtime.preload(device, id);
        }
    }
}

/// # Safety
/// As for [`register`].
pub(crate) unsafe extern "C" fn unregister(descriptor: Option<&Descriptor>) {
    if let Some(descriptor) = descriptor {
        // SAFETY: the caller's promise.
        let identity = unsafe { identity(&images_of(descriptor), descriptor.entries.bytes()) };
        global::runtime().unregister(identity);
    }
}

/// Whether a constructor could wait for one of this library's regions on another thread.
fn may_launch_from_other_threads(object: &LoadedObject) -> bool {
    /// The C start-up files add one, and the registration is another.
    const CONSTRUCTORS_OF_ANY_LIBRARY: usize = 2;
    const THREAD_STARTERS: [&str; 4] =
        ["__kmpc_fork_call", "__kmpc_fork_teams", "pthread_create", "_M_start_thread"];
    // The program's own constructors run without the loader lock. Linkers put the names of imports
    // in the first segment.
    let Some(segment) = object.segments.first().filter(|_| !object.name.is_empty()) else {
        return false;
    };
    let start = std::ptr::with_exposed_provenance(segment.start().0);
    let imports = |name: &str| {
        // SAFETY: the segment is readable, and its object is in the middle of registering.
        !unsafe { libc::memmem(start, segment.len(), name.as_ptr().cast(), name.len()) }.is_null()
    };
    imports("__kmpc_omp_target_task_alloc")
        || object.constructors > CONSTRUCTORS_OF_ANY_LIBRARY
            && THREAD_STARTERS.into_iter().any(imports)
}

/// # Safety
/// As for [`register`].
unsafe fn images_of(descriptor: &Descriptor) -> Vec<&[u8]> {
    let count = usize::try_from(descriptor.image_count).unwrap_or(0);
    // SAFETY: the caller's promise.
    unsafe {
        abi::array(descriptor.images, count).iter().map(|image| image.bytes.bytes()).collect()
    }
}

/// The same whether the first image is given with its container or without.
fn identity(images: &[&[u8]], table: &[u8]) -> Identity {
    let first = images.first().map(|&bytes| {
        let container = Some(bytes).filter(|bytes| container::is_container(bytes));
        let member =
            container.and_then(|bytes| container::parse(bytes).ok()?.members.first().copied());
        member.map_or(bytes, |member| member.image)
    });
    let address = |bytes: &[u8]| HostAddr(if bytes.is_empty() { 0 } else { bytes.as_ptr().addr() });
    Identity { entries: address(table), image: address(first.unwrap_or_default()) }
}

/// The library with these images and this entry table.
///
/// # Safety
/// Each entry's name must be null or a C string.
unsafe fn decode(images: &[&[u8]], table: &[u8], object: Option<&LoadedObject>) -> Library {
    let identity = identity(images, table);
    let name =
        object.map_or_else(|| format!("the image at {}", identity.image), LoadedObject::title);
    // SAFETY: the caller's promise.
    let name_at =
        |at: usize| unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(at)) }.into();
    let Table { entries, requirements } =
        Table::read(table, name_at).unwrap_or_else(|conflict| disagree(conflict, &name));
    let images = images.iter().flat_map(|bytes| Image::unpack(bytes)).collect();
    Library {
        name,
        identity,
        object: object.map(|object| object.range),
        images,
        entries,
        requirements,
    }
}
