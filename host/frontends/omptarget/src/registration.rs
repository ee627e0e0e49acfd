//! The entry points by which a program or library registers.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use offramp_core::HostAddr;
use offramp_core::image::entries::Disagreement;
use offramp_core::registry::{DeviceNumber, OffloadPolicy, Requirements};
use offramp_runtime::internal::{Error, Preloading, Runtime};
use offramp_system::libomp::is_exiting_inside_construct;
use offramp_system::loader::LoadedObject;
use offramp_system::{rank, stderr};

use crate::abi::BinaryDescriptor;
use crate::libraries::{decode, identity, images_of};
use crate::stop::stop;
use crate::{global, libomp, ompt};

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
    let (first, second) = (Requirements::from_bits(earlier), Requirements::from_bits(bits));
    if earlier != 0 && first != second {
        let (library, between) = ("one library".into(), Disagreement(first, second));
        stop(None, &Error::Disagreement { library, between });
    }
}

/// # Safety
/// The descriptor, with its images and entries, must be as a compiler makes them.
pub(crate) unsafe extern "C" fn register(descriptor: Option<&BinaryDescriptor>) {
    let global = global::get();
    let required = PENDING_REQUIREMENTS.swap(0, Ordering::Relaxed);
    let Some(descriptor) =
        descriptor.filter(|_| global.environment.policy != OffloadPolicy::Disabled)
    else {
        return;
    };
    libomp::find();

    // SAFETY: the compiler's descriptor lists its images and its entries.
    let (images, table) = unsafe { (images_of(descriptor), descriptor.entries.bytes()) };
    let object = images.first().and_then(|it| LoadedObject::holding(HostAddr::of(it.as_ptr())));
    // SAFETY: the compiler's entries have names.
    let decoded = unsafe { decode(&images, table, object.as_ref()) };
    let mut library = decoded.unwrap_or_else(|error| stop(None, &error));
    if required != 0 {
        library.requirements = Some(Requirements::from_bits(required));
    }
    if !library.images.is_empty() {
        global::note_device_code();
    }

    let identity = library.identity;
    // SAFETY: the images are the program's own, and the compiler's entries describe its memory.
    let id = unsafe { global.runtime.register(library) }.unwrap_or_else(|error| stop(None, &error));
    if global.environment.binds_rank {
        bind_rank(&global.runtime);
    }
    ompt::library_registered(identity);

    let default = usize::try_from(libomp::default_device()).ok().map(DeviceNumber);
    let may_use_any: bool = object.as_ref().is_some_and(may_launch_from_other_threads);
    let preloading =
        if may_use_any { Preloading::Anywhere } else { Preloading::WhereLikely(default) };
    global.runtime.preload(id, preloading);
}

/// `OFFRAMP_BIND_RANK`: sets the default device, the first time that there is any device. A launcher
/// cannot do this, since the devices depend on the program's images.
fn bind_rank(runtime: &Runtime) {
    static IS_BOUND: AtomicBool = AtomicBool::new(false);
    if runtime.device_count() == 0 || IS_BOUND.swap(true, Ordering::Relaxed) {
        return;
    }
    let Some(rank) = rank::on_node() else {
        return stderr::warn(format_args!(
            "no default device is bound, since no launcher has set a local rank: \
             OMPI_COMM_WORLD_LOCAL_RANK, MPI_LOCALRANKID or SLURM_LOCALID"
        ));
    };
    if let Some(DeviceNumber(number)) = runtime.device_for_rank(rank as usize) {
        libomp::set_default_device(number as i32);
        runtime.progress(format_args!("local rank {rank} is bound to device {number}"));
    }
}

/// # Safety
/// As for [`register`].
pub(crate) unsafe extern "C" fn unregister(descriptor: Option<&BinaryDescriptor>) {
    if let Some(descriptor) = descriptor.filter(|_| !is_exiting_inside_construct()) {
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

    // The program's own constructors run without the loader lock.
    let imports = |name: &str| !object.name.is_empty() && object.mentions(name);
    imports("__kmpc_omp_target_task_alloc")
        || object.constructors > CONSTRUCTORS_OF_ANY_LIBRARY
            && THREAD_STARTERS.into_iter().any(imports)
}
