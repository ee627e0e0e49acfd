//! How code that is compiled for the simulator works with it.
//!
//! The code reads its place from a [`BlockRecord`] and a [`ThreadRecord`], and says in the latter what it
//! waits for. Other intrinsics call through the pointer [`HOOK`]. Each kernel gets an entry point that
//! takes an array of pointers to its parameters. That runs one thread, unless the kernel has a [`ThreadLoop`].

use std::ffi::CStr;

/// The global in which the simulator stores its [`Hook`].
pub const HOOK: &CStr = c"sim.hook";

/// The function that takes the [`BlockRecord`] for all that the calling thread of the host runs next.
pub const BIND: &CStr = c"sim.bind";

/// Put in front of a kernel's name, this names its entry point.
pub const ENTRY_PREFIX: &str = "sim.entry.";

/// Put in front of a kernel's name, this names its [`ThreadLoop`], if it has one.
pub const LOOP_PREFIX: &str = "sim.loop.";

/// Put in front of a kernel's name, this names a `u64`: the dynamic shared memory that its GPU has room for.
pub const SHARED_ROOM_PREFIX: &str = "offramp.shared_room.";

/// Two `u32`s, in an image that counts its stack: the bytes that a GPU would give each thread, and a flag
/// that a thread sets before it traps for want of more.
pub const STACK_RECORD: &CStr = c"offramp.stack";

/// The most threads that a block can have.
pub const MAX_THREADS: u32 = 1024;

/// The most dynamic shared memory that a block can have.
pub const DYNAMIC_SHARED_BYTES: usize = 64 << 10;

/// A thread's stack: twice the most that a GPU gives one. Only the pages that are used take memory.
pub const STACK_BYTES: usize = 1 << 20;

/// Takes what to do, the thread's [`ThreadRecord::site`], and three operands.
pub type Hook = extern "C" fn(Operation, u32, u64, u64, u64) -> u64;

/// The lanes of a warp operation that names none: those that reach it together.
pub const CONVERGED_LANES: u64 = 0;

/// What an intrinsic asks of the simulator.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Whether an address is on the thread's own stack.
    IsPrivate,
    /// Nanoseconds on a steady clock.
    Clock,
    /// Ends the kernel. It takes the frame pointer.
    Trap,
    /// Ends the kernel, which has called the intrinsic that this C string names.
    Unsupported,
}

/// What a thread waits for. One that is busy or spins gets another turn anyway.
#[repr(u32)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wait {
    /// It can go on.
    #[default]
    Nothing,
    /// It has made many atomic or volatile accesses, and may be either working or waiting.
    Busy,
    /// It spins, waiting for its own block.
    Team,
    /// It spins, waiting for any other thread.
    Anyone,
    /// Takes lanes and a vote, and gives the lanes that voted yes.
    Ballot,
    /// Takes lanes, a value and a lane, and gives that lane's value.
    Shuffle,
    /// Takes the barrier's number, a count of threads or 0 for all, and whether they must all be at
    /// this same call.
    Barrier,
    /// It has returned from the kernel.
    Ended,
}

/// One thread of the running block.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadRecord {
    /// What ended its last turn.
    pub wait: Wait,
    /// The number of its last call at which threads meet. Each in the image has its own.
    pub site: u32,
    /// What the [`Wait`] takes.
    pub operands: [u64; 3],
    /// What the [`Wait`] gives.
    pub answer: u64,
    /// Where a [`ThreadLoop`] goes on with it. 0 is the kernel's start.
    pub resume_at: u32,
    /// Its place among the block's records.
    pub number: u32,
    /// Its index on each axis.
    pub index: [u32; 3],
}

/// The block that a thread of the host is running.
#[repr(C)]
#[derive(Debug)]
pub struct BlockRecord {
    /// The thread whose turn it is.
    pub current: *mut ThreadRecord,
    /// Just past the last of the threads whose turns follow.
    pub end: *mut ThreadRecord,
    /// Room for [`ThreadLoop::saved_bytes`], aligned to 16.
    pub saved: *mut u8,
    /// Goes back to the simulator, and returns at the caller's next turn.
    pub suspend: unsafe extern "C" fn(*mut BlockRecord),
    /// AMD's hidden kernel arguments.
    pub hidden_arguments: *const u32,
    /// The block's size on each axis.
    pub threads: [u32; 3],
    /// The block's index on each axis.
    pub index: [u32; 3],
    /// The grid's size on each axis.
    pub blocks: [u32; 3],
    /// How many threads it has.
    pub count: u32,
    /// How many atomic or volatile accesses the current thread has made in this turn.
    pub polls: u32,
    /// Not 0 once an atomic access may have changed memory.
    pub has_changed_memory: u32,
}

/// Says that a kernel's entry point gives a turn to each thread from [`BlockRecord::current`] to
/// [`BlockRecord::end`]. If it `waits`, it then suspends and does so again, and never returns.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadLoop {
    /// Not 0 if a thread can wait. Otherwise each runs to its end, and its record is only read.
    pub waits: u32,
    /// The size of what a block's threads keep while they wait.
    pub saved_bytes: u32,
}
