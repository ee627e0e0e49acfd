//! A thread on a GPU, which the hardware keeps track of.

use core::marker::PhantomData;

use offramp_device::target;

use crate::{Thread, Xyz};

/// Neither `Send` nor `Sync`, as on the CPU.
pub(crate) struct Place(PhantomData<*const ()>);

/// What one shuffle moves.
pub(crate) type ShuffledWord = u32;

/// The calling thread.
#[inline(always)]
pub fn this_thread() -> Thread {
    Thread(Place(PhantomData))
}

impl Place {
    #[inline(always)]
    pub(crate) fn thread(&self) -> Xyz {
        Xyz::widen(target::thread_xyz())
    }

    #[inline(always)]
    pub(crate) fn threads(&self) -> [u32; 3] {
        target::threads_xyz()
    }

    #[inline(always)]
    pub(crate) fn block(&self) -> [u32; 3] {
        target::block_xyz()
    }

    #[inline(always)]
    pub(crate) fn blocks(&self) -> [u32; 3] {
        target::blocks_xyz()
    }

    #[inline(always)]
    pub(crate) fn warp_size(&self) -> u32 {
        target::warp_size()
    }

    /// A GPU's thread runs all of a grid-stride loop at once.
    #[inline(always)]
    pub(crate) fn pass_start(&self) -> Option<Xyz> {
        None
    }

    #[inline(always)]
    pub(crate) fn block_fence(&self) {
        target::fence_block();
    }

    #[inline(always)]
    pub(crate) fn device_fence(&self) {
        target::fence_device();
    }

    #[inline(always)]
    pub(crate) fn ballot(&self, _number: u32, lanes: u32, vote: bool) -> u64 {
        // SAFETY: every lane names the same lanes. One that stays away leaves its bit unspecified.
        unsafe { target::vote(u64::MAX >> (u64::BITS - lanes), vote) }
    }

    #[inline(always)]
    pub(crate) fn barrier(&self, _number: u32) {
        // SAFETY: this barrier lets threads arrive apart or end first, and a kernel has no other. All
        // memory that threads share is atomic, so nothing is unsound if it fails to order them.
        unsafe { target::sync_block_apart() };
    }

    #[inline(always)]
    pub(crate) fn shuffle(&self, _number: u32, lanes: u32, value: u32, lane: u32) -> u32 {
        // SAFETY: every lane names the same lanes. One that stays away leaves the result unspecified,
        // and any bits are valid for what is shuffled.
        unsafe { target::shuffle(u64::MAX >> (u64::BITS - lanes), value, lane) }
    }
}
