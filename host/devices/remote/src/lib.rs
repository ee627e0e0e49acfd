//! Other machines' devices: the ranks of an MPI job, and servers at the end of a command such as `ssh`.
//!
//! This is the program's side. `offramp-worker` has the protocol, the transports and the server.
//! Nothing here is a stable interface but the plugin's table.

mod backend;
mod between;
mod carrier;
mod device;
mod link;
mod queue;
mod servers;
mod settings;
mod slabs;

use std::ffi::CStr;

use offramp_plugin::table::{
    Binding, Description, Direction, Image, Launch, Load, MemoryKind, Queue, Role, SymbolKind,
};
use offramp_plugin::{Failure, Plugin, export_plugin};
use offramp_runtime::internal::Backend;
use offramp_system::sync::RaceCell;
use offramp_system::{fork, process, stderr};
pub use offramp_worker::transport::mpi::USES_MPI;

pub use crate::backend::{RemoteDevices, Whereabouts};
pub use crate::settings::{MpiUse, RemoteSettings};

/// A plugin's table has no room for a value, so the process has one.
static DEVICES: RaceCell<RemoteDevices> = RaceCell::new();

fn devices() -> &'static RemoteDevices {
    DEVICES.get_or_init(|| RemoteDevices::new(RemoteSettings::from_environment()))
}

fn leave() {
    DEVICES.get().into_iter().for_each(RemoteDevices::leave);
}

/// The loader runs this after the destructors of the program and the libraries that it started with,
/// which may launch, and before those of the MPI library, after which no one can leave a job.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn exiting() {
        match DEVICES.get().map(RemoteDevices::uses_mpi) {
            Some(true) => leave(),
            // A library that was opened later may launch too. This handler runs after them all.
            // SAFETY: a plugin is never unloaded.
            Some(false) => unsafe { process::at_exit_with_status(|_| leave()) },
            None => {}
        }
    }
    exiting
};

struct Remote;

/// Defines each function as a call of the backend's function of the same name.
macro_rules! forward {
    ($($(#[$unsafe:ident])? fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        $($unsafe)? fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: both functions have the one contract, which the runtime keeps.
            $($unsafe)? { Backend::$name(devices(), $($argument),*) }
        }
    )*};
}

impl Plugin for Remote {
    const BINDS: bool = true;
    const COPIES_BETWEEN: bool = true;
    const LINKS: bool = true;
    const QUERIES: bool = true;

    /// A runtime skips a plugin that fails to start, and would then give the servers' numbers and work
    /// to this machine's devices. So a failure ends the program.
    fn start() -> Result<i32, Failure> {
        fork::in_child(leave);
        devices().start().inspect_err(|why| {
            stderr::error(format_args!("cannot use the remote devices: {why}"));
            leave();
            process::flush_and_exit(1)
        })
    }

    fn list_symbols(image: &Image<'_>, visit: &mut dyn FnMut(&CStr, Role)) -> Result<(), Failure> {
        devices()
            .list_symbols(image)
            .map(|all| all.iter().for_each(|(name, role)| visit(name, *role)))
    }

    unsafe fn synchronize(device: i32, mut queue: Queue) -> Result<(), Failure> {
        // SAFETY: both functions have the one contract, which the runtime keeps.
        unsafe { devices().synchronize(device, &mut queue) }
    }

    forward! {
        fn recognizes(image: &Image<'_>) -> bool;
        fn describe(device: i32) -> Result<Description, Failure>;
        fn rank(device: i32, image: &Image<'_>) -> Result<i32, Failure>;
        fn open(device: i32) -> Result<(), Failure>;
        fn numbered(device: i32, number: i32);
        fn library_removed(library: u64);
        fn allocate(device: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure>;
        #[unsafe] fn release(device: i32, address: usize, kind: MemoryKind) -> Result<(), Failure>;
        #[unsafe] fn load_image(device: i32, load: &Load<'_>) -> Result<usize, Failure>;
        #[unsafe] fn unload_image(device: i32, handle: usize);
        #[unsafe] fn bind(device: i32, handle: usize, binding: &Binding<'_>) -> Result<(), Failure>;
        #[unsafe] fn link(device: i32, handle: usize, providers: &[usize]) -> Result<(), Failure>;
        #[unsafe] fn find_symbol(device: i32, handle: usize, name: &CStr, kind: SymbolKind)
            -> Result<Option<usize>, Failure>;
        #[unsafe] fn copy(
            device: i32, direction: Direction, to: usize, from: usize, size: usize, queue: &mut Queue
        ) -> Result<(), Failure>;
        #[unsafe] fn copy_between(to: (i32, usize), from: (i32, usize), size: usize)
            -> Result<(), Failure>;
        #[unsafe] fn launch(device: i32, kernel: usize, launch: &Launch<'_>, queue: &mut Queue)
            -> Result<(), Failure>;
        #[unsafe] fn query(device: i32, queue: &Queue) -> bool;
    }
}

export_plugin!(offramp_plugin_remote, Remote);
