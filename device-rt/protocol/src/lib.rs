//! The records that a GPU kernel and its host share.
//!
//! The three environments have LLVM's layout, because clang emits the first and LLVM's own device
//! runtime reads all three. The services are Offramp's.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod format;
pub mod heap;
pub mod native;
pub mod output;

pub use format::{Argument, Conversion, Modifier, Piece, Pieces};

use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Appended to a kernel's name, this names its [`KernelEnvironment`].
pub const KERNEL_ENVIRONMENT_SUFFIX: &str = "_kernel_environment";

/// Appended to the name of a kernel of clang 16, which has no environment, this names its mode's byte.
pub const EXECUTION_MODE_SUFFIX: &str = "_exec_mode";

/// The runtime's function that calls a parallel region with any number of variables. Offramp's linker
/// and JIT replace it with one for the numbers that the program has.
pub const CALL_REGION: &str = "__ompx_call_region";

/// The global that holds the [`DeviceEnvironment`].
pub const DEVICE_ENVIRONMENT: &CStr = c"__omp_rtl_device_environment";

/// The global that holds the [`Services`].
pub const SERVICES: &CStr = c"__offramp_services";

/// The global that holds the [`LibraryEnvironment`].
pub const LIBRARY_ENVIRONMENT: &CStr = c"__offramp_library";

/// One thread of each team runs the kernel's code, and hands parallel regions to the others.
pub const MODE_GENERIC: u8 = 1;

/// Every thread runs the kernel's code. With [`MODE_GENERIC`], the optimiser made it so.
pub const MODE_SPMD: u8 = 2;

/// With [`MODE_SPMD`]: each thread runs at most one iteration, so the grid must cover the loop.
pub const MODE_NO_LOOP: u8 = 4;

/// The start of what the compiler records about a kernel. A limit below 1 is not set.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelEnvironment {
    /// Zero if the optimiser has put the workers' loop into the kernel itself.
    pub needs_worker_loop: u8,
    /// Zero if no parallel region can be inside another.
    pub may_nest: u8,
    /// The `MODE_` bits.
    pub mode: u8,
    /// The least threads in a block.
    pub min_threads: i32,
    /// The most threads in a block, which the code may be compiled to rely on.
    pub max_threads: i32,
    /// The least blocks.
    pub min_teams: i32,
    /// The most blocks.
    pub max_teams: i32,
    /// The size of one team's record in a reduction across teams.
    pub reduction_size: i32,
    /// How many such records the buffer must have. From clang 23 on, this is not a field.
    pub reduction_records: i32,
}

/// What a kernel's implicit parameter points at, up to clang 22.
#[repr(C)]
#[derive(Debug, Default)]
pub struct LaunchEnvironment {
    /// Zero at the start of a launch. It counts the teams that have added to a reduction.
    pub teams_reduced: AtomicU32,
    /// Zero at the start of a launch. Only LLVM's runtime uses it.
    pub rounds_reduced: u32,
    /// The device address of the reduction's records.
    pub reduction_buffer: u64,
    /// Zero.
    pub reserved: u64,
    /// How many records the buffer has, if more than the kernel asked for. Only Offramp's runtime reads it.
    pub reduction_records: u64,
}

/// What a kernel's implicit parameter points at, from clang 23 on.
#[repr(C)]
#[derive(Debug, Default)]
pub struct LaunchEnvironment23 {
    /// The device address of the reduction's records, of which each team has one.
    pub reduction_buffer: u64,
    /// Null, since the dynamic shared memory is always real.
    pub group_memory_fallback: u64,
    /// Zero at the start of a launch. It counts the teams that have added to a reduction.
    pub teams_reduced: AtomicU32,
    /// The bytes of dynamic shared memory in each block.
    pub group_memory: u32,
    /// Zero, which says that there is no fallback.
    pub fallback_kind: u64,
}

/// What the host tells an image about its device.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceEnvironment {
    /// Which of its checks LLVM's runtime makes.
    pub debug_bits: u32,
    /// The number of devices.
    pub device_count: u32,
    /// This device's number.
    pub device_number: u32,
    /// The bytes of dynamic shared memory in each block.
    pub dynamic_memory: u32,
    /// Ticks of the steady clock in a second.
    pub clock_frequency: u64,
    /// The device address of pairs of a host function and its device version, sorted.
    pub indirect_table: u64,
    /// How many pairs there are.
    pub indirect_count: u64,
    /// How many warps can be resident at once.
    pub resident_warps: u64,
}

/// The memory that the host lends to all images on a device.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Services {
    /// The device address of the heap of an image that has no [`LibraryEnvironment`]. Its first
    /// [`FREE_LIST_BYTES`] are zero.
    pub heap: u64,
    /// That heap's size in bytes.
    pub heap_size: u64,
    /// The address of a [`Console`] that the host can read even after a kernel has faulted.
    pub console: u64,
}

/// The device runtime of version 0.1.0 keeps free lists at the start of its heap.
pub const FREE_LIST_BYTES: usize = 256;

/// What the host tells the C, Fortran and OpenMP libraries of an image.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct LibraryEnvironment {
    /// The device address of the [`heap`] that all images share. Its bitmap starts as zeros.
    pub heap: u64,
    /// The heap's size in bytes.
    pub heap_size: u64,
    /// What `OMP_NUM_TEAMS` says for this device, or 0.
    pub max_teams: u32,
    /// What `OMP_TEAMS_THREAD_LIMIT` says for this device, or 0.
    pub teams_thread_limit: u32,
    /// Stands for the host's Fortran library in each [`output::Kind::Fortran`] record.
    pub fortran_library: u64,
}

/// The most bytes that one kernel can print.
pub const CONSOLE_CAPACITY: usize = 4 << 20;

/// The most bytes in the message of a failure.
pub const FAILURE_CAPACITY: usize = 1024;

/// What kernels have printed, and why one has stopped.
#[repr(C)]
pub struct Console {
    /// The bytes of `output` that have been claimed. Those beyond its end were dropped.
    pub used: AtomicU64,
    /// Set by the first thread to fail.
    pub has_failed: AtomicU32,
    /// Set by that thread once `failure` is written, to its length plus one.
    pub failure_end: AtomicU32,
    /// The message.
    pub failure: [u8; FAILURE_CAPACITY],
    /// The records, which [`output`] describes.
    pub output: [u8; CONSOLE_CAPACITY],
}

/// As the chunk size of one of flang's loops, this marks it as ordered, which flang itself does not.
pub const ORDERED_CHUNK: u64 = u64::MAX;

/// How long a thread pauses while it waits for its own team, in nanoseconds on NVIDIA and in the
/// hardware's units on AMD. The simulator knows such waits by it, and so can tell a deadlock.
pub const TEAM_PAUSE: u32 = 1;

/// How long a thread pauses while it waits for any other.
pub const DEVICE_PAUSE: u32 = 32;

/// How long a thread that is about to trap pauses while another writes the message. That wait is bounded.
pub const FAILURE_PAUSE: u32 = 33;
