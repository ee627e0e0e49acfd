//! The process's one runtime.

use std::cell::UnsafeCell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicPtr, Ordering};

use offramp_core::HostAddr;
use offramp_runtime::internal::{Config, ForkGuard, LoadedObject, Runtime};

use crate::environment::{Environment, Policy};
use crate::registration::scan;
use crate::watchers::{self, info, profile, trace};
use crate::{exiting, libomp, log};

pub(crate) struct Global {
    pub(crate) runtime: Runtime,
    pub(crate) environment: Environment,
    /// The folder that this library is in.
    pub(crate) lib: Option<PathBuf>,
}

static GLOBAL: AtomicPtr<Global> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
pub(crate) fn existing() -> Option<&'static Global> {
    // SAFETY: the pointer is null or a leaked box.
    unsafe { GLOBAL.load(Ordering::Acquire).as_ref() }
}

#[inline]
pub(crate) fn get() -> &'static Global {
    existing().unwrap_or_else(create)
}

#[inline]
pub(crate) fn runtime() -> &'static Runtime {
    &get().runtime
}

/// Threads that race here each make a runtime and keep the first. Making one calls the loader, so
/// waiting for another thread to do it could deadlock.
#[cold]
fn create() -> &'static Global {
    let environment = Environment::read();
    log::set_debugging(environment.is_debugging);
    info::set_mask(environment.info);
    libomp::find();
    let own = LoadedObject::holding(HostAddr::of(&raw const GLOBAL));
    if let Some(own) = &own {
        // libomp looks for the device count in the global scope, which a library that came in with
        // an `RTLD_LOCAL` module is not in.
        // SAFETY: with RTLD_NOLOAD nothing new is loaded.
        unsafe {
            libc::dlopen(own.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL)
        };
    }
    let lib = own.as_ref().and_then(folder_of);
    let config = match environment.policy {
        Policy::Disabled => Config::default(),
        Policy::Default | Policy::Mandatory => {
            let config = Config::from_environment(lib.clone());
            if environment.is_checking {
                crate::check::start(config, &lib.clone().unwrap_or_default())
            } else {
                config
            }
        }
    };
    // These go last, so that their times hold no other watcher's work.
    environment.trace.iter().for_each(|path| trace::start(path));
    if environment.is_profiling {
        profile::start();
    }
    let runtime = Runtime::new(&Config {
        observer: Some(&watchers::Everyone),
        finder: Some(scan::find),
        ..config
    });
    runtime.narrate(watchers::is_on());
    let made = Box::into_raw(Box::new(Global { runtime, environment, lib }));
    let first =
        GLOBAL.compare_exchange(std::ptr::null_mut(), made, Ordering::AcqRel, Ordering::Acquire);
    // SAFETY: `made` is a box that no one else has unless it won. The handlers live as long as the
    // process, since this library is never unloaded.
    unsafe {
        match first {
            Ok(_) => drop(libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child))),
            Err(_) => drop(Box::from_raw(made)),
        }
    }
    get()
}

/// Where the file really is, so that a link to it from elsewhere finds the plugins too.
fn folder_of(object: &LoadedObject) -> Option<PathBuf> {
    Some(object.path().canonicalize().ok()?.parent()?.into())
}

struct HeldAcrossFork(UnsafeCell<Option<ForkGuard<'static>>>);

// SAFETY: only the thread that holds the runtime's locks touches the cell.
unsafe impl Sync for HeldAcrossFork {}

static HELD: HeldAcrossFork = HeldAcrossFork(UnsafeCell::new(None));

extern "C" fn before_fork() {
    let guard = runtime().hold_for_fork();
    // SAFETY: this thread holds the runtime's locks.
    unsafe { *HELD.0.get() = Some(guard) };
}

extern "C" fn in_parent() {
    // SAFETY: this thread has held the runtime's locks since `before_fork`.
    drop(unsafe { (*HELD.0.get()).take() });
}

extern "C" fn in_child() {
    // SAFETY: this thread has held the runtime's locks since `before_fork`.
    if let Some(guard) = unsafe { (*HELD.0.get()).take() } {
        guard.release_in_child();
    }
    watchers::forked();
    exiting::forked();
}
