//! CPU devices that each have an address space of their own, as a GPU does.
//!
//! They are workers with the checker's guard pages, and none of its bookkeeping.

use std::ffi::CStr;
use std::sync::Arc;

use offramp_checker::GuardedArena;
use offramp_plugin::table::{
    Binding, Description, Direction, Image, Launch, Load, MemoryKind, Queue, SymbolKind,
};
use offramp_plugin::{Failure, Plugin, export_plugin};
use offramp_runtime::internal::Backend;
use offramp_system::loader;
use offramp_system::sync::RaceCell;
use offramp_worker::Workers;

/// A plugin's table has no room for a value, so the process has one.
fn workers() -> &'static Workers {
    static WORKERS: RaceCell<Arc<Workers>> = RaceCell::new();
    WORKERS.get_or_init(|| {
        Workers::new(loader::own_folder().unwrap_or_default(), "cpu", GuardedArena::boxed)
    })
}

struct Isolated;

/// Defines each function as a call of the backend's function of the same name.
macro_rules! forward {
    ($($(#[$unsafe:ident])? fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        $($unsafe)? fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: both functions have the one contract, which the runtime keeps.
            $($unsafe)? { Backend::$name(workers(), $($argument),*) }
        }
    )*};
}

impl Plugin for Isolated {
    const BINDS: bool = true;
    const COPIES_BETWEEN: bool = true;

    forward! {
        fn recognizes(image: &Image<'_>) -> bool;
        fn start() -> Result<i32, Failure>;
        fn describe(device: i32) -> Result<Description, Failure>;
        fn rank(device: i32, image: &Image<'_>) -> Result<i32, Failure>;
        fn open(device: i32) -> Result<(), Failure>;
        fn numbered(device: i32, number: i32);
        fn allocate(device: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure>;
        #[unsafe] fn release(device: i32, address: usize, kind: MemoryKind) -> Result<(), Failure>;
        #[unsafe] fn load_image(device: i32, load: &Load<'_>) -> Result<usize, Failure>;
        #[unsafe] fn unload_image(device: i32, handle: usize);
        #[unsafe] fn bind(device: i32, handle: usize, binding: &Binding<'_>) -> Result<(), Failure>;
        #[unsafe] fn find_symbol(device: i32, handle: usize, name: &CStr, kind: SymbolKind)
            -> Result<Option<usize>, Failure>;
        #[unsafe] fn copy(
            device: i32, direction: Direction, to: usize, from: usize, size: usize, queue: &mut Queue
        ) -> Result<(), Failure>;
        #[unsafe] fn copy_between(to: (i32, usize), from: (i32, usize), size: usize)
            -> Result<(), Failure>;
        #[unsafe] fn launch(device: i32, kernel: usize, launch: &Launch<'_>, queue: &mut Queue)
            -> Result<(), Failure>;
    }
}

export_plugin!(offramp_plugin_isolated, Isolated);
