//! NVIDIA's intrinsics, for sm_70 and later.

/// A variadic call aligns each argument to its size.
pub const MAX_ARGUMENT_ALIGNMENT: usize = 8;

/// Whether a warp's lanes take each step together, so that one cannot wait for another.
pub const IS_LOCK_STEP: bool = false;

unsafe extern "unadjusted" {
    /// This thread's number in its block.
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.x"]
    pub safe fn thread() -> u32;
    /// The number of threads in a block.
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.x"]
    pub safe fn threads() -> u32;
    /// This block's number.
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.x"]
    pub safe fn block() -> u32;
    /// The number of blocks.
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.x"]
    pub safe fn blocks() -> u32;
    /// Whether an address is on this thread's own stack.
    #[link_name = "llvm.nvvm.isspacep.local"]
    pub safe fn is_private(address: *const u8) -> bool;
    /// The steady clock.
    #[link_name = "llvm.nvvm.read.ptx.sreg.globaltimer"]
    pub safe fn ticks() -> u64;
    /// Orders this thread's accesses as its block sees them.
    #[link_name = "llvm.nvvm.membar.cta"]
    pub safe fn fence_block();
    /// Orders this thread's accesses as the whole device sees them.
    #[link_name = "llvm.nvvm.membar.gl"]
    pub safe fn fence_device();
    /// Keeps the optimiser from having every thread run serial code that reaches this.
    #[link_name = "__offramp_forbid_spmd"]
    pub safe fn forbid_spmd();
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.y"]
    safe fn thread_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.z"]
    safe fn thread_z() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.y"]
    safe fn threads_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.z"]
    safe fn threads_z() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.y"]
    safe fn block_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.z"]
    safe fn block_z() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.y"]
    safe fn blocks_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.z"]
    safe fn blocks_z() -> u32;
    #[link_name = "llvm.nvvm.barrier.cta.sync.aligned.all"]
    fn aligned_barrier(id: u32);
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    fn barrier(id: u32);
    #[link_name = "llvm.nvvm.barrier.cta.sync.count"]
    fn counted_barrier(id: u32, threads: u32);
    #[link_name = "llvm.nvvm.activemask"]
    safe fn active_mask() -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    fn ballot(lanes: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    fn warp_barrier(lanes: u32);
    #[link_name = "llvm.nvvm.shfl.sync.down.i32"]
    fn read_above(lanes: u32, value: u32, distance: u32, last_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    fn read_lane(lanes: u32, value: u32, lane: u32, last_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.nanosleep"]
    safe fn sleep(nanoseconds: u32);
    #[link_name = "llvm.trap"]
    safe fn llvm_trap() -> !;
}

/// This thread's place in its block, on each axis.
#[inline(always)]
pub fn thread_xyz() -> [u32; 3] {
    [thread(), thread_y(), thread_z()]
}

/// The block's size on each axis.
#[inline(always)]
pub fn threads_xyz() -> [u32; 3] {
    [threads(), threads_y(), threads_z()]
}

/// This block's place in the grid, on each axis.
#[inline(always)]
pub fn block_xyz() -> [u32; 3] {
    [block(), block_y(), block_z()]
}

/// The grid's size on each axis.
#[inline(always)]
pub fn blocks_xyz() -> [u32; 3] {
    [blocks(), blocks_y(), blocks_z()]
}

/// The number of threads in a warp.
#[inline(always)]
pub fn warp_size() -> u32 {
    32
}

/// Waits for the block, and makes its accesses visible.
///
/// # Safety
/// Every thread of the block must reach this same call.
#[inline(always)]
pub unsafe fn sync_block() {
    // SAFETY: the caller's promise.
    unsafe { aligned_barrier(0) };
}

/// Like [`sync_block`], but warps may meet from different calls.
///
/// # Safety
/// Every thread that has not ended must reach such a call.
#[inline(always)]
pub unsafe fn sync_block_apart() {
    // SAFETY: the caller's promise.
    unsafe { barrier(1) };
}

/// Waits for the block's first `count` threads if the hardware can, which is when they are whole warps.
///
/// # Safety
/// Each of them must make this call, and no other thread.
#[inline(always)]
pub unsafe fn try_sync_first(count: u32) -> bool {
    let is_whole: bool = count.is_multiple_of(warp_size());
    if is_whole {
        // SAFETY: the caller's promise.
        unsafe { counted_barrier(2, count) };
    }
    is_whole
}

/// The lanes of this warp that are here together.
#[inline(always)]
pub fn active_lanes() -> u64 {
    active_mask().into()
}

/// Keeps the lanes that run in lock-step together here. None do.
#[inline(always)]
pub fn converge() {}

/// Whether any lane that runs in lock-step with this one says yes. No other does.
#[inline(always)]
pub fn any_in_lock_step(vote: bool) -> bool {
    vote
}

/// Those of `lanes` that say yes.
///
/// # Safety
/// As for [`sync_warp`].
#[inline(always)]
pub unsafe fn vote(lanes: u64, vote: bool) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { ballot(lanes as u32, vote) }.into()
}

/// Waits for `lanes`.
///
/// # Safety
/// Each of them must make this call with the same lanes.
#[inline(always)]
pub unsafe fn sync_warp(lanes: u64) {
    // SAFETY: the caller's promise.
    unsafe { warp_barrier(lanes as u32) };
}

/// The `value` of the lane `distance` above this one, which is unspecified if that takes no part.
///
/// # Safety
/// As for [`sync_warp`].
#[inline(always)]
pub unsafe fn shuffle_down(lanes: u64, value: u32, distance: u32) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { read_above(lanes as u32, value, distance, warp_size() - 1) }
}

/// The `value` of `lane`, which is unspecified if that takes no part.
///
/// # Safety
/// As for [`sync_warp`].
#[inline(always)]
pub unsafe fn shuffle(lanes: u64, value: u32, lane: u32) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { read_lane(lanes as u32, value, lane, warp_size() - 1) }
}

/// Lets other warps run for a moment.
#[inline(always)]
pub fn pause<const LENGTH: u32>() {
    sleep(LENGTH);
}

/// Ends the kernel with a fault.
#[inline(always)]
pub fn trap() -> ! {
    llvm_trap()
}
