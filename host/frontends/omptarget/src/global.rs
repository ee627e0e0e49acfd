//! The process's one runtime, and its tools.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::HostAddr;
use offramp_core::registry::OffloadPolicy;
use offramp_diagnostics::{InfoLog, Messages, Symbolizer, unused};
use offramp_runtime::internal::{Config, Runtime, Shutdown, Tool};
use offramp_system::fork;
use offramp_system::loader::LoadedObject;
use offramp_system::sync::RaceCell;

use crate::environment::{self, Environment};
use crate::{libomp, libraries};

pub(crate) struct Global {
    pub(crate) runtime: Runtime,
    pub(crate) environment: Environment,
    pub(crate) log: Arc<InfoLog>,
}

static GLOBAL: RaceCell<Global> = RaceCell::new();

/// Whether anything in the process has had work for the tools.
static HAS_DEVICE_CODE: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn get() -> &'static Global {
    GLOBAL.get().unwrap_or_else(create)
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
    libomp::find();

    // libomp looks for the device count in the global scope, which a library that came in with an
    // `RTLD_LOCAL` module is not in.
    let own: Option<LoadedObject> = LoadedObject::holding(HostAddr::of(&raw const GLOBAL));
    own.iter().for_each(LoadedObject::make_global);

    let log: Arc<InfoLog> = Arc::default();
    log.set_mask(environment.info);
    let runtime = Runtime::new(&configure(&environment, own.as_ref().and_then(folder_of), &log));
    let first = GLOBAL.set(Global { runtime, environment, log });
    first.inspect(|global| fork::guard(&global.runtime)).unwrap_or_else(|first| first)
}

/// Where the file really is, so that a link to it from elsewhere finds the plugins too.
fn folder_of(object: &LoadedObject) -> Option<PathBuf> {
    Some(object.path().canonicalize().ok()?.parent()?.into())
}

/// `lib` is the folder that this library is in.
fn configure(environment: &Environment, lib: Option<PathBuf>, log: &Arc<InfoLog>) -> Config {
    let folder: PathBuf = lib.clone().unwrap_or_default().join("offramp");
    let symbolizer = lib.is_some().then(|| Symbolizer::in_folder(&folder));
    let is_offloading: bool = environment.policy != OffloadPolicy::Disabled;
    let mut config = if is_offloading { Config::from_environment(lib) } else { Config::default() };
    config.finder = Some(libraries::find);

    config.tools.push(Arc::new(Messages { is_debugging: environment.is_debugging }));
    if log.is_on() {
        config.tools.push(Arc::clone(log) as Arc<dyn Tool>);
    }
    if is_offloading && environment.is_checking {
        offramp_checker::install(&mut config, &folder, before_abort);
    }
    config.tools.extend(offramp_profile::from_environment(symbolizer));
    config
}

/// The program is about to be stopped, and has been told why.
pub(crate) fn before_abort() {
    GLOBAL.get().into_iter().for_each(|global| global.runtime.finish_tools(Shutdown::Abort));
}

/// A Rust program that serves the tools itself calls this too, if `offramp run` has preloaded this library.
pub(crate) extern "C" fn note_device_code() {
    if !HAS_DEVICE_CODE.swap(true, Ordering::Relaxed) {
        environment::warn_of_unread_variables();
    }
}

/// The loader runs this after the destructors of every object that needs this library.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn exiting() {
        if let Some(Global { runtime, environment, .. }) = GLOBAL.get() {
            runtime.finish_tools(Shutdown::Exit);
            unused::report_device_variables(
                &environment.for_single_devices,
                runtime.device_count(),
            );
        }
        if !HAS_DEVICE_CODE.load(Ordering::Relaxed)
            && unused::report_tools()
            && unused::is_check_asked_for()
        {
            offramp_checker::finish_unused();
        }
    }
    exiting
};
