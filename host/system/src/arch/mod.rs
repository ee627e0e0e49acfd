//! All that depends on the host's processor.
//!
//! Each processor has a folder, which gives the names below and the macros
//! [`export_with_caller`](crate::export_with_caller), [`export_versioned`](crate::export_versioned) and
//! [`variadic_function`](crate::variadic_function).

#[cfg(target_arch = "x86_64")]
#[path = "x86_64/mod.rs"]
mod host;

#[cfg(not(target_arch = "x86_64"))]
compile_error!(
    "Offramp has no support for this processor: it needs a folder in offramp-system's `arch`"
);

pub use self::host::call::{PlainCall, TooManyArguments, call_with_words};
pub use self::host::context::Interrupted;
pub use self::host::exports::Caller;
pub use self::host::fiber::{FiberContext, FiberStart, new_fiber, switch_fiber};
pub use self::host::float_mode::FloatMode;
pub use self::host::frames::{FrameRegisters, walk_frames};
pub(crate) use self::host::recovery::call_unless_it_faults;
pub use self::host::recovery::{copy_if_readable, differs_if_readable, recover};
pub use self::host::variadic::VariadicWords;
pub use self::host::{
    ADDRESS_BITS, BASELINE_CPU, DYNAMIC_LOADER, ELF_MACHINE, HUGE_PAGE_SIZE, LLVM_BACK_END,
    MAX_PAGE_SIZE, MIN_PAGE_SIZE, MULTIARCH, NAME, OPENMP_TRIPLE, SIMULATOR_CPU, TRIPLE,
    UNUSED_ADDRESS, cpu_level, instruction, prefetch,
};
pub(crate) use self::host::{AUDIT_ARCH, glibc_find_object, jump_to};
