//! Devices whose kernels run in a worker process, with an address space of its own.
//!
//! Each device has one worker, which loads an ordinary plugin and does with it what the host asks.
//!
//! | Part | Is |
//! |---|---|
//! | [`protocol`] | What the two say, with nothing of how it travels |
//! | [`transport`] | The ways: shared memory, a command's streams, and MPI |
//! | [`Workers`] | The host's side, as a backend. An [`Allocator`] says where its blocks go |
//! | [`server`] | The other side, as a worker or on another machine. A [`Probe`](server::Probe) watches its kernels |
//!
//! Nothing here is a stable interface.

mod client;
pub mod protocol;
pub mod server;
pub mod transport;

pub use client::{
    Allocator, LoadedInWorker, MAX_WORKERS, MakeAllocator, Posted, Released, Trouble, WorkerDevice,
    Workers, describe_image, describe_import, describe_load, give_way_to_exit, print_output,
};
