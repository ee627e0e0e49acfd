//! The host's side of a worker.

mod allocator;
mod backend;
mod connection;
mod device;
mod exit;
mod images;
mod memory;
mod process;

pub use self::allocator::{Allocator, MakeAllocator, Released};
pub use self::backend::{LoadedInWorker, MAX_WORKERS, Workers};
pub use self::connection::{Posted, Trouble, print_output};
pub use self::device::WorkerDevice;
pub use self::exit::give_way_to_exit;
pub use self::images::{describe_image, describe_import, describe_load};
