//! What the checker and the library that `offramp run --check` preloads know of each other.

use std::ffi::CStr;

use crate::loader::Scope;

/// The library's one symbol of its own, which is an [`Interposer`].
const SYMBOL: &CStr = c"offramp_interposer";

/// The addresses of some calls, innermost first, and then zeros.
pub type CallStack = [usize; 16];

/// One item of a `depend` clause, as libomp takes it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Depend {
    /// The variable.
    pub address: usize,
    _len: usize,
    /// The kinds of dependence.
    pub flags: u8,
}

impl Depend {
    /// The flags of `in`.
    pub const IN: u8 = 1;
    /// The bit of `omp_all_memory`.
    pub const ALL: u8 = 0x80;
}

/// What the checker is told of the program's tasks.
#[repr(C)]
pub struct TaskHooks {
    /// This thread is about to run a `nowait` construct that has so many dependences.
    pub begin: unsafe extern "C" fn(*const Depend, usize),
    /// It has run it.
    pub end: extern "C" fn(),
    /// This thread waits for what so many dependences come after.
    pub wait_for: unsafe extern "C" fn(*const Depend, usize),
    /// Some thread may have waited for any task.
    pub wait: extern "C" fn(),
}

/// The library's services. Addresses are of C's heap, and any other has no block and is never freed.
#[repr(C)]
pub struct Interposer {
    /// Whether the bytes with this start and length are partly in a block and partly not. If so, it
    /// stores that block's start and size.
    pub leaves_block: extern "C" fn(usize, usize, &mut [usize; 2]) -> bool,
    /// Starts or stops watching for the block that holds an address to be freed.
    pub watch: extern "C" fn(usize, bool),
    /// Whether a watched address has been freed. If so, it stores where, if that is known.
    pub was_freed: extern "C" fn(usize, &mut CallStack) -> bool,
    /// With hooks, `nowait` constructs run as soon as they are met.
    pub follow_tasks: extern "C" fn(Option<&'static TaskHooks>),
}

/// The library, if it has been preloaded. This takes the loader lock.
pub fn find() -> Option<&'static Interposer> {
    // SAFETY: only that library has the symbol, and a preloaded library stays.
    Scope::GLOBAL.symbol(SYMBOL).map(|table| unsafe { table.cast().as_ref() })
}
