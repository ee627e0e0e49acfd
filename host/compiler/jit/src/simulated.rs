//! How code that is compiled for the simulator calls it.
//!
//! Every GPU intrinsic becomes a call through the pointer [`HOOK`]. Each kernel gets an entry point
//! that takes an array of pointers to its parameters.

use std::ffi::CStr;

/// The global in which the simulator stores its [`Hook`].
pub const HOOK: &CStr = c"sim.hook";

/// Put in front of a kernel's name, this names its entry point.
pub const ENTRY_PREFIX: &str = "sim.entry.";

/// The most dynamic shared memory that a block can have.
pub const DYNAMIC_SHARED_BYTES: usize = 64 << 10;

/// A thread's stack: twice the most that a GPU gives one. Only the pages that are used take memory.
pub const STACK_BYTES: usize = 1 << 20;

/// Takes what to do, a number that tells one call in the image from another, and three operands.
pub type Hook = extern "C" fn(Operation, u32, u64, u64, u64) -> u64;

/// The lanes of a warp operation that names none: those that reach it together.
pub const CONVERGED_LANES: u64 = 0;

/// What an intrinsic asks of the simulator.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The thread's index on an axis.
    Thread,
    /// The block's size on an axis.
    Threads,
    /// The block's index on an axis.
    Block,
    /// The grid's size on an axis.
    Blocks,
    /// The thread's number in its warp.
    Lane,
    /// The address of AMD's hidden kernel arguments.
    HiddenArguments,
    /// Whether an address is on the thread's own stack.
    IsPrivate,
    /// Nanoseconds on a steady clock.
    Clock,
    /// Waits at a numbered barrier for a count of threads, or all if that is 0. The third operand
    /// says whether they must all be at this same call.
    Barrier,
    /// Takes lanes and a vote, and gives the lanes that voted yes.
    Ballot,
    /// Takes lanes, a value and a lane, and gives that lane's value.
    Shuffle,
    /// The thread is waiting for another, for this long.
    Pause,
    /// The thread is about to read an atomic or volatile variable, or with 1 to change one.
    Poll,
    /// Ends the kernel. It takes the frame pointer.
    Trap,
    /// Ends the kernel, which has called the intrinsic that this C string names.
    Unsupported,
}
