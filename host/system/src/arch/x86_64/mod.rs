//! x86-64, with the System V calling convention.

pub(super) mod call;
pub(super) mod context;
pub(super) mod exports;
pub(super) mod fiber;
pub(super) mod float_mode;
pub(super) mod frames;
pub mod instruction;
pub(super) mod recovery;
pub(super) mod variadic;

/// The architecture of a CPU device, and the first word of its triples.
pub const NAME: &str = "x86_64";

/// The `e_machine` of an ELF file that runs here.
pub const ELF_MACHINE: u16 = libc::EM_X86_64;

/// What LLVM compiles the host's code for.
pub const TRIPLE: &str = "x86_64-unknown-linux-gnu";

/// What `-fopenmp-targets` calls a CPU device.
pub const OPENMP_TRIPLE: &str = "x86_64-pc-linux-gnu";

/// The back end's name in `LLVMInitialize…Target`.
pub const LLVM_BACK_END: &str = "X86";

/// LLVM's name for the least processor.
pub const BASELINE_CPU: &str = "x86-64";

/// LLVM's name for the processor that simulated GPU code is compiled for.
pub const SIMULATOR_CPU: &str = "x86-64-v2";

/// Debian's folder for libraries, under `/lib` and `/usr/lib`.
pub const MULTIARCH: &str = "x86_64-linux-gnu";

/// The soname of the system's loader.
pub const DYNAMIC_LOADER: &str = "ld-linux-x86-64.so.2";

/// How many bits the addresses that Linux gives out have.
pub const ADDRESS_BITS: u32 = 47;

/// Far from where Linux, or a sanitizer, puts anything.
pub const UNUSED_ADDRESS: usize = 0x2000_0000_0000;

/// The least that [`page_size`](crate::memory::page_size) can be.
pub const MIN_PAGE_SIZE: usize = 4 << 10;

/// The most that [`page_size`](crate::memory::page_size) can be, for layouts that are fixed when compiled.
pub const MAX_PAGE_SIZE: usize = 4 << 10;

/// The size of a transparent huge page.
pub const HUGE_PAGE_SIZE: usize = 2 << 20;

/// Starts to bring the line at `address` into the cache. Any address will do.
#[inline]
pub fn prefetch(address: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, which never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address)) };
}

/// What a filter of system calls knows this processor by.
pub(crate) const AUDIT_ARCH: u32 = 0xC000_003E;

/// Code that jumps to `address` from the start of a function.
pub(crate) fn jump_to(address: usize) -> [u8; 12] {
    let [a, b, c, d, e, f, g, h] = address.to_le_bytes();
    // `mov rax, address` and `jmp rax`
    [0x48, 0xB8, a, b, c, d, e, f, g, h, 0xFF, 0xE0]
}

/// LLVM's name for the best level that this machine's processor reaches.
pub fn cpu_level() -> &'static str {
    macro_rules! has {
        ($($feature:tt)*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
    }
    let levels = [
        ("x86-64-v2", has!("sse4.2" "ssse3" "popcnt" "cmpxchg16b")),
        ("x86-64-v3", has!("avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe")),
        ("x86-64-v4", has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")),
    ];
    let reached = levels.into_iter().take_while(|(_, is_there)| *is_there);
    reached.last().map_or(BASELINE_CPU, |(level, _)| level)
}

/// The address of `_dl_find_object`, or 0 before glibc 2.35. It is linked weakly, since `dlsym` would take
/// the loader lock.
pub(crate) fn glibc_find_object() -> usize {
    let address: usize;
    // SAFETY: this reads one entry of the global offset table.
    unsafe {
        std::arch::asm!(
            ".weak _dl_find_object",
            "mov {}, qword ptr [rip + _dl_find_object@GOTPCREL]",
            out(reg) address,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    address
}
