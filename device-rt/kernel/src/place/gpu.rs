//! A thread on a GPU, which the hardware keeps track of.

use core::marker::PhantomData;

use offramp_device::target;

use crate::{Thread, Xyz};

/// Neither `Send` nor `Sync`, as on the CPU.
pub(crate) struct Place(PhantomData<*const ()>);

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
