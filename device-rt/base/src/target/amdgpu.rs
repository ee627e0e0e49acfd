//! AMD's intrinsics, for warps of 32 and of 64, and code object version 5 or later.

/// A variadic call aligns each argument to four bytes.
pub const MAX_ARGUMENT_ALIGNMENT: usize = 4;

/// Whether a warp's lanes take each step together, so that one cannot wait for another.
pub const IS_LOCK_STEP: bool = true;

unsafe extern "unadjusted" {
    /// This thread's number in its block.
    #[link_name = "llvm.amdgcn.workitem.id.x"]
    pub safe fn thread() -> u32;
    /// This block's number.
    #[link_name = "llvm.amdgcn.workgroup.id.x"]
    pub safe fn block() -> u32;
    /// Whether an address is on this thread's own stack.
    #[link_name = "llvm.amdgcn.is.private"]
    pub safe fn is_private(address: *const u8) -> bool;
    /// The steady clock.
    #[link_name = "llvm.readsteadycounter"]
    pub safe fn ticks() -> u64;
    #[link_name = "llvm.amdgcn.workitem.id.y"]
    safe fn thread_y() -> u32;
    #[link_name = "llvm.amdgcn.workitem.id.z"]
    safe fn thread_z() -> u32;
    #[link_name = "llvm.amdgcn.workgroup.id.y"]
    safe fn block_y() -> u32;
    #[link_name = "llvm.amdgcn.workgroup.id.z"]
    safe fn block_z() -> u32;
    #[link_name = "llvm.amdgcn.s.barrier"]
    fn barrier();
    #[link_name = "llvm.amdgcn.wave.barrier"]
    fn warp_barrier();
    #[link_name = "llvm.amdgcn.ballot.i64"]
    safe fn ballot(vote: bool) -> u64;
    #[link_name = "llvm.amdgcn.ds.bpermute"]
    fn read_lane(byte_index: u32, value: u32) -> u32;
    #[link_name = "llvm.amdgcn.s.sleep"]
    safe fn sleep(length: u32);
    #[link_name = "llvm.trap"]
    safe fn llvm_trap() -> !;
}

// Rust cannot name address spaces or scopes, so these are in `glue/amdgpu.ll`.
unsafe extern "C" {
    #[link_name = "__offramp_threads"]
    safe fn threads_on(axis: u64) -> u32;
    #[link_name = "__offramp_blocks"]
    safe fn blocks_on(axis: u64) -> u32;
    /// The number of threads in a warp. The intrinsic would be folded for the build's own GPU.
    #[link_name = "__offramp_warp_size"]
    pub safe fn warp_size() -> u32;
    /// Orders this thread's accesses as its block sees them.
    #[link_name = "__offramp_fence_block"]
    pub safe fn fence_block();
    /// Orders this thread's accesses as the whole device sees them.
    #[link_name = "__offramp_fence_device"]
    pub safe fn fence_device();
    /// Keeps the optimiser from having every thread run serial code that reaches this.
    #[link_name = "__offramp_forbid_spmd"]
    pub safe fn forbid_spmd();
}

/// The number of threads in a block.
#[inline(always)]
pub fn threads() -> u32 {
    threads_on(0)
}

/// The number of blocks.
#[inline(always)]
pub fn blocks() -> u32 {
    blocks_on(0)
}

/// This thread's place in its block, on each axis.
#[inline(always)]
pub fn thread_xyz() -> [u32; 3] {
    [thread(), thread_y(), thread_z()]
}

/// The block's size on each axis.
#[inline(always)]
pub fn threads_xyz() -> [u32; 3] {
    [threads_on(0), threads_on(1), threads_on(2)]
}

/// This block's place in the grid, on each axis.
#[inline(always)]
pub fn block_xyz() -> [u32; 3] {
    [block(), block_y(), block_z()]
}

/// The grid's size on each axis.
#[inline(always)]
pub fn blocks_xyz() -> [u32; 3] {
    [blocks_on(0), blocks_on(1), blocks_on(2)]
}

/// Waits for the block, and makes its accesses visible.
///
/// # Safety
/// Every thread of the block must reach this same call.
#[inline(always)]
pub unsafe fn sync_block() {
    fence_block();
    // SAFETY: the caller's promise.
    unsafe { barrier() };
    fence_block();
}

/// Like [`sync_block`], but warps may meet from different calls.
///
/// # Safety
/// Every thread that has not ended must reach such a call.
#[inline(always)]
pub unsafe fn sync_block_apart() {
    // SAFETY: the hardware's barrier counts warps, wherever they are.
    unsafe { sync_block() };
}

/// Waits for the block's first `count` threads if the hardware can. Its one barrier is for the whole block.
///
/// # Safety
/// Each of them must make this call, and no other thread.
#[inline(always)]
pub unsafe fn try_sync_first(_count: u32) -> bool {
    false
}

/// The lanes of this warp that are here together.
#[inline(always)]
pub fn active_lanes() -> u64 {
    ballot(true)
}

/// Keeps the lanes that run in lock-step together here.
#[inline(always)]
pub fn converge() {
    // SAFETY: it emits no instruction, and any lanes may reach it.
    unsafe { warp_barrier() };
}

/// Whether any lane that runs in lock-step with this one says yes.
#[inline(always)]
pub fn any_in_lock_step(vote: bool) -> bool {
    ballot(vote) != 0
}

/// Those of `lanes` that say yes.
///
/// # Safety
/// As for [`sync_warp`].
#[inline(always)]
pub unsafe fn vote(lanes: u64, vote: bool) -> u64 {
    ballot(vote) & lanes
}

/// Waits for `lanes`, which run in lock-step anyway.
///
/// # Safety
/// Each of them must make this call with the same lanes.
#[inline(always)]
pub unsafe fn sync_warp(_lanes: u64) {
    fence_block();
    // SAFETY: the caller's promise.
    unsafe { warp_barrier() };
}

/// The `value` of the lane `distance` above this one, which is unspecified if that takes no part.
///
/// # Safety
/// As for [`sync_warp`].
#[inline(always)]
pub unsafe fn shuffle_down(_lanes: u64, value: u32, distance: u32) -> u32 {
    let lane = thread().wrapping_add(distance) & warp_size().wrapping_sub(1);
    // SAFETY: the caller's promise.
    unsafe { read_lane(lane * 4, value) }
}

/// The `value` of `lane`, which is unspecified if that takes no part.
///
/// # Safety
/// As for [`sync_warp`].
#[inline(always)]
pub unsafe fn shuffle(_lanes: u64, value: u32, lane: u32) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { read_lane(lane.wrapping_mul(4), value) }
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
