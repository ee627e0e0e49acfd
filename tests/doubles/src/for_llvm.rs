//! What LLVM's own runtime needs of NVIDIA's driver beyond Offramp's calls, so that the two can be compared.

use crate::exports::{give, locked, offsets};
use crate::memory::AllocationKind;
use crate::state::{CallResult, DoubleState, broken, require};

/// The address of each parameter in the buffer that a launch's `extra` list names.
///
/// # Safety
/// `extra` must be null, or such a list.
pub unsafe fn unpack(extra: usize, sizes: &[usize]) -> Vec<*const u8> {
    const BUFFER_POINTER: usize = 1;
    // SAFETY: the caller's promise.
    let Some(&[key, buffer]) = (unsafe { (extra as *const [usize; 2]).as_ref() }) else {
        return Vec::new();
    };
    require(key == BUFFER_POINTER, "a launch's extra list starts with its buffer");
    offsets(sizes).map(|offset| (buffer + offset) as *const u8).collect()
}

fn copy_now(
    state: &mut DoubleState,
    on_device: usize,
    to: usize,
    from: usize,
    size: usize,
) -> CallResult {
    state.memory.check_device_range(on_device, size, state.current()?);
    state.run_all().map(|()| state.memory.copy(to, from, size))
}

export! {
    cuCtxGetDevice (device: &mut i32) locked |it| give(device, it.current()? as i32);
    cuDeviceGetUuid (uuid: &mut [u8; 16], device: i32) locked |_| give(uuid, [device as u8; 16]);
    cuDevicePrimaryCtxGetState (device: i32, flags: &mut u32, is_active: &mut i32) locked |it| {
        it.serves_llvm = true;
        give(flags, 0).and(give(is_active, it.device(device).is_retained.into()))
    };
    cuDevicePrimaryCtxSetFlags_v2 | cuDevicePrimaryCtxRelease_v2 () locked |_| Ok(());
    cuMemAllocHost_v2 | cuMemAllocHost (address: &mut usize, size: usize) locked |it| {
        give(address, it.memory.allocate(size, AllocationKind::Pinned)?)
    };
    cuMemcpyHtoD_v2 (to: usize, from: usize, size: usize) locked |it| copy_now(it, to, to, from, size);
    cuMemcpyDtoH_v2 (to: usize, from: usize, size: usize) locked |it| copy_now(it, from, to, from, size);

    // An event has happened by the time that it is asked about.
    cuEventQuery | cuEventSynchronize | cuStreamWaitEvent () locked |it| it.run_all();

    // It looks these up as it starts.
    cuLaunchHostFunc | cuStreamAddCallback | cuMemAllocAsync | cuMemFreeAsync | cuMemGetInfo
        | cuMemsetD16Async | cuMemsetD32Async
        | cuMemsetD2D8Async | cuMemsetD2D16Async | cuMemsetD2D32Async
        | cuMemAddressReserve | cuMemAddressFree | cuMemCreate | cuMemRelease | cuMemMap | cuMemUnmap
        | cuMemSetAccess | cuMemGetAllocationGranularity | cuOccupancyMaxPotentialBlockSize
        () locked |_| broken("LLVM's runtime needs no more of the driver than the double has");
}
