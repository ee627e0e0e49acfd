//! How code that is compiled for exact checking calls the checker, and how the simulator does.
//!
//! An image has the globals [`HOOKS`], which the checker fills, and [`TABLES`] and [`GLOBALS`], which it reads.

use std::ffi::CStr;

use serde::{Deserialize, Serialize};

/// An array of a function for each [`Hook`], and then the number that the image's sites start at.
pub const HOOKS: &CStr = c"check.hooks";

/// A length of eight bytes, and then that many of [`Tables`], as `postcard` writes them.
pub const TABLES: &CStr = c"check.tables";

/// The address of each of [`Tables::globals`].
pub const GLOBALS: &CStr = c"check.globals";

/// The simulator's function that takes a [`Monitor`] and whether to check the device runtime too. Images
/// that it loads from then on are compiled for checking.
pub const ATTACH: &CStr = c"offramp_sim_attach";

/// The unused bytes that follow each variable, and that precede those on a stack too.
pub const RED_ZONE: usize = 64;

/// The size of the variable that stands for a block's dynamic shared memory.
pub const DYNAMIC_SIZE: u64 = u64::MAX;

/// What a hook gives.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct HookAnswer(pub usize, pub u64);

/// Every hook takes a site, and then three words.
pub type HookFunction = unsafe extern "C" fn(u32, usize, usize, usize) -> HookAnswer;

/// What instrumented code tells the checker. A hook that takes an address to use gives the one to use in
/// its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Takes an address and a length. It also gives the value's taint.
    Load,
    /// The same for four bytes.
    Load4,
    /// The same for eight.
    Load8,
    /// Takes an address, a length and the value's taint.
    Store,
    /// The same for four bytes.
    Store4,
    /// The same for eight.
    Store8,
    /// Takes the address and length of a store that is to come, and whether it will change nothing.
    Repeat,
    /// Takes a destination, a source and a length.
    Copy,
    /// The same, with the shadow of a thread's own variable for the destination.
    CopyIn,
    /// The same, with such a shadow for the source.
    CopyOut,
    /// Takes an address that code which is not instrumented will use, and whether that may write.
    Foreign,
    /// Takes the address and length of an atomic access that is to come, and whether it reads and writes.
    Locate,
    /// Takes those of one that has been made, and its [`atomic`] bits.
    Atomic,
    /// Takes a fence's [`atomic`] bits.
    Fence,
    /// The thread comes to a barrier. Takes the lanes if it is its warp's or else 0, and whether it is
    /// a parallel region's.
    Arrive,
    /// The thread leaves a barrier. Takes the same.
    Depart,
    /// Takes the taint of a value that decides something.
    Used,
    /// Takes the taint of a value that goes into a thread's own variable. Gives the state of its bytes.
    Stored,
    /// Takes the offset and length of an access that leaves the site's variable, and that variable's size.
    /// It does not return.
    Outside,
    /// The site is a call that is about to be made.
    Call,
    /// Takes the address that a call is about to go to.
    Target,
    /// The last call has returned.
    Return,
    /// Takes the address and size of the site's variable, which is on the stack and has just come to life.
    /// Gives how many such the thread had before.
    Push,
    /// Takes such a count, and ends the later variables.
    Pop,
    /// Gives whether this is the first thread of its team to ask.
    Start,
    /// Takes the address and size of the site's variable, which is in the team's shared memory.
    Share,
    /// Lanes of one AMD wave ask for the same lock together.
    Contend,
    /// Takes a size, an alignment and some [`heap`] bits.
    Allocate,
    /// Takes a block and a size.
    Reallocate,
    /// Takes a block.
    Release,
}

impl Hook {
    /// How many there are.
    pub const COUNT: usize = Self::Release as usize + 1;
}

/// The bits that describe an atomic access or a fence.
pub mod atomic {
    /// It loads.
    pub const READS: usize = 1;
    /// It stores.
    pub const WRITES: usize = 2;
    /// It acquires.
    pub const ACQUIRES: usize = 4;
    /// It releases.
    pub const RELEASES: usize = 8;
    /// Its scope is a team.
    pub const IN_TEAM: usize = 16;
    /// It is part of an OpenMP lock, which orders only a team's threads.
    pub const IS_LOCK: usize = 32;
    /// What it loads does not affect what it stores.
    pub const EXCHANGES: usize = 64;
    /// What it loads is the first guess of a loop that compares and exchanges.
    pub const RETRIES: usize = 128;
}

/// The bits that describe an allocation.
pub mod heap {
    /// It starts as zeros.
    pub const ZEROED: usize = 1;
    /// It is a local variable that other threads may see.
    pub const VARIABLE: usize = 2;
    /// The kernel cannot go on without it.
    pub const REQUIRED: usize = 4;
}

/// A line of the source, and the call that it was inlined into.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// An index in [`Tables::texts`].
    pub file: u32,
    /// An index in [`Tables::texts`].
    pub function: u32,
    /// 0 if the compiler has merged several.
    pub line: u32,
    /// An index in [`Tables::frames`].
    pub caller: Option<u32>,
}

/// A variable of the program's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    /// Its name or symbol, which may be empty.
    pub name: String,
    /// Its size in bytes, unless that is only known when it runs.
    pub size: u64,
    /// The size of one element, if it is an array, and otherwise 0.
    pub element: u64,
    /// Whether it is in a team's shared memory.
    pub is_shared: bool,
    /// Whether it is outside any function.
    pub is_global: bool,
    /// Whether it may only be read.
    pub is_constant: bool,
    /// Whether it is the device runtime's own, and is not to be checked.
    pub is_exempt: bool,
}

/// An instruction that calls a hook.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodeSite {
    /// An index in [`Tables::frames`].
    pub frame: Option<u32>,
    /// An index in [`Tables::variables`].
    pub variable: Option<u32>,
    /// How many bytes it uses, if that is fixed.
    pub width: u32,
    /// Whether it stores to them.
    pub writes: bool,
    /// Whether it is the device runtime's or the compiler's, and not the program's.
    pub is_generated: bool,
}

/// What the numbers in an image's calls stand for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tables {
    /// Paths and names.
    pub texts: Vec<String>,
    /// Lines.
    pub frames: Vec<Frame>,
    /// Variables of every kind.
    pub variables: Vec<Variable>,
    /// Instructions.
    pub sites: Vec<CodeSite>,
    /// The indexes of the variables that last as long as the image.
    pub globals: Vec<u32>,
}

impl Tables {
    /// Reads what follows the length in [`TABLES`].
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// A start and a length.
pub type Span = [usize; 2];

/// What a kernel was written in.
#[repr(u32)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FrontEnd {
    /// C, C++ or Fortran, with OpenMP.
    #[default]
    OpenMp,
    /// Rust.
    Rust,
    /// SYCL.
    Sycl,
}

/// A kernel that the simulator is about to run.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct KernelStart {
    /// The index of its device.
    pub device: u32,
    /// Who it is for.
    pub front_end: FrontEnd,
    /// The grid's size on each axis.
    pub blocks: [u32; 3],
    /// A block's size on each axis.
    pub threads: [u32; 3],
    /// The lanes in a warp.
    pub warp_size: u32,
    /// The bytes of dynamic shared memory.
    pub dynamic_bytes: u32,
    /// The size of the heap.
    pub heap_bytes: usize,
    /// The launch's environment, and the records of its reduction.
    pub scratch: [Span; 2],
    /// Ends the kernel, from the thread that is running.
    pub abandon: extern "C" fn() -> !,
}

/// What the simulator tells the checker, on the thread that launches.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// The device runtime may use this memory of the host's from now on.
    Lend(Span),
    /// A kernel starts.
    Start(&'a KernelStart),
    /// Its next block starts.
    Team,
    /// The thread with this number in the block has its turn.
    Turn(u32),
    /// The kernel has ended, or failed.
    End,
}

/// Takes each [`Notice`].
pub type Monitor = unsafe extern "C" fn(&Notice<'_>);

/// The type of [`ATTACH`].
pub type Attach = extern "C" fn(Monitor, bool);
