//! Where a thread is: outside any parallel region, in the team's active one, or nested inside that.
//!
//! The answer is in the block's shared memory. It is also encoded in the thread id that a region's
//! function gets and passes on, so that a simple kernel never reads that memory and the optimiser drops it.

use offramp_device::{target, team_local};

pub(crate) const MAX_THREADS: usize = 1024;

team_local! {
    /// Whether the kernel runs in generic mode.
    pub(crate) generic_mode: bool = 1 bytes;
    /// Whether the kernel may have nested regions. If not, the optimiser drops `nestings`.
    pub(crate) may_nest: bool = 1 bytes;
    /// Whether the thread that runs the kernel's code has no others to start a region with.
    pub(crate) regions_are_serial: bool = 1 bytes;
    /// The number of threads in the outermost region, or 0 outside it.
    pub(crate) region_size: u32 = 4 bytes;
    /// For each thread, how many regions it is in beyond the outermost.
    nestings: [u8; MAX_THREADS] = 1024 bytes;
}

#[inline(always)]
pub(crate) fn own_nesting() -> offramp_device::TeamLocal<u8> {
    // SAFETY: no block has more threads than the array.
    unsafe { nestings().at(target::thread()) }
}

/// How many regions this thread is in beyond the outermost.
#[inline(always)]
pub(crate) fn nesting() -> u8 {
    // SAFETY: the kernel's entry sets the flag and each thread's own count.
    unsafe { if may_nest().get() { own_nesting().get() } else { 0 } }
}

/// For code that the runtime calls back, such as the body of one of flang's loops.
/// The optimiser does not look there when it says that no region can nest.
#[inline(always)]
pub(crate) fn expect_nesting() {
    // SAFETY: after the kernel's entry, threads set it only to this.
    unsafe { may_nest().set(true) };
}

/// Runs tasks that the optimiser does not look into. It may have dismissed a generic kernel's workers, or
/// told them only of other regions, so the main thread runs these tasks' regions itself.
#[inline(always)]
pub(crate) fn run_unseen(tasks: impl FnOnce()) {
    expect_nesting();
    // SAFETY: the kernel's entry sets both, and outside any region the workers read neither.
    unsafe {
        let is_first = generic_mode().get() && outer_size() == 0 && !regions_are_serial().get();
        if is_first {
            regions_are_serial().set(true);
        }
        tasks();
        if is_first {
            regions_are_serial().set(false);
        }
    }
}

/// Whether one thread runs the code outside parallel regions.
#[inline(always)]
fn has_one_runner() -> bool {
    // SAFETY: the kernel's entry sets both, and the second changes only between barriers.
    unsafe { generic_mode().get() || regions_are_serial().get() }
}

/// The size of the outermost region, or 0 outside it.
#[inline(always)]
pub(crate) fn outer_size() -> u32 {
    // SAFETY: the kernel's entry sets it, and it changes only next to a barrier.
    unsafe { region_size().get() }
}

/// The thread id that compiled code passes around.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Place(u32);

impl Place {
    /// 0 stands for the whole block, which keeps the commonest id a constant.
    const SIZE: u32 = 0xFFFF;
    /// Without this the id is the thread's plain number in its block.
    const IS_ENCODED: u32 = 1 << 16;
    const IN_REGION: u32 = 1 << 17;
    const IS_NESTED: u32 = 1 << 18;
    const IS_GENERIC: u32 = 1 << 19;
    /// The thread's number is its number in the block, and not 0.
    const HAS_NUMBER: u32 = 1 << 20;

    #[inline(always)]
    pub(crate) fn current() -> Self {
        let outside = Self::outside(has_one_runner());
        match outer_size() {
            0 => outside,
            _ if nesting() > 0 => outside.nested(),
            size => outside.in_region(size),
        }
    }

    #[inline(always)]
    fn outside(is_generic: bool) -> Self {
        Self(Self::IS_ENCODED | 1 | if is_generic { Self::IS_GENERIC } else { 0 })
    }

    /// The place of a thread in an outermost region that this one starts.
    #[inline(always)]
    pub(crate) fn in_region(self, size: u32) -> Self {
        // A generic kernel's main thread runs a region of one itself.
        let number = if self.is_generic() && size == 1 { 0 } else { Self::HAS_NUMBER };
        Self(self.0 & !Self::SIZE | size & Self::SIZE | Self::IN_REGION | number)
    }

    #[inline(always)]
    pub(crate) fn in_region_of_block() -> Self {
        Self(Self::IS_ENCODED | Self::IN_REGION | Self::HAS_NUMBER)
    }

    #[inline(always)]
    pub(crate) fn nested(self) -> Self {
        Self(Self::outside(self.is_generic()).0 | Self::IN_REGION | Self::IS_NESTED)
    }

    /// Every method below needs the id to have been through this.
    #[inline(always)]
    pub(crate) fn decoded(self) -> Self {
        if self.0 & Self::IS_ENCODED != 0 { self } else { Self::current() }
    }

    /// [`Place::decoded`], for a thread that is about to start a region.
    #[inline(always)]
    pub(crate) fn before_region(self) -> Self {
        // SAFETY: the kernel's entry sets it.
        unsafe { if may_nest().get() { self.decoded() } else { Self::outside(has_one_runner()) } }
    }

    /// The number of threads in the innermost region.
    #[inline(always)]
    pub(crate) fn size(self) -> u32 {
        if self.0 & Self::SIZE == 0 { target::threads() } else { self.0 & Self::SIZE }
    }

    /// This thread's number in the innermost region.
    #[inline(always)]
    pub(crate) fn number(self) -> u32 {
        if self.0 & Self::HAS_NUMBER != 0 { target::thread() } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn is_in_region(self) -> bool {
        self.0 & Self::IN_REGION != 0
    }

    #[inline(always)]
    pub(crate) fn is_nested(self) -> bool {
        self.0 & Self::IS_NESTED != 0
    }

    #[inline(always)]
    pub(crate) fn is_generic(self) -> bool {
        self.0 & Self::IS_GENERIC != 0
    }

    /// The most threads that an outermost region can have. In generic mode the last warp is the main
    /// thread's, since the lanes of one warp cannot wait at different barriers.
    #[inline(always)]
    pub(crate) fn thread_limit(self) -> u32 {
        let threads = target::threads();
        if self.is_generic() { threads.saturating_sub(target::warp_size()).max(1) } else { threads }
    }
}

/// The plain number, since the optimiser takes this for a constant of the thread.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_global_thread_num(_: crate::Ident) -> Place {
    Place(target::thread())
}
