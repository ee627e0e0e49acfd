//! `ompx.h`: LLVM's kernel language, for `ompx_bare` kernels, which never call `__kmpc_target_init`.

use offramp_device::target;

macro_rules! axes {
    ($($name:ident = $all:ident, else $beyond:literal;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(axis: u32) -> u32 {
            let [x, y, z] = target::$all();
            match axis {
                0 => x,
                1 => y,
                2 => z,
                _ => $beyond,
            }
        }
    )*};
}

axes! {
    ompx_thread_id = thread_xyz, else 0;
    ompx_block_dim = threads_xyz, else 1;
    ompx_block_id = block_xyz, else 0;
    ompx_grid_dim = blocks_xyz, else 1;
}

/// Every ordering gets a barrier that acquires and releases.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompx_sync_block(_ordering: i32) {
    // SAFETY: the header has all threads of the block make this call.
    unsafe { target::sync_block() };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompx_sync_block_acq_rel() {
    // SAFETY: the header has all threads of the block make this call.
    unsafe { target::sync_block() };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompx_sync_block_divergent(_ordering: i32) {
    // SAFETY: the header has all threads of the block make such a call.
    unsafe { target::sync_block_apart() };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompx_ballot_sync(lanes: u64, vote: i32) -> u64 {
    // SAFETY: the header has each of the lanes make this call.
    unsafe { target::vote(lanes, vote != 0) }
}

/// The warp is cut into segments of `width`, and a lane that would read past its own keeps its value.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompx_shfl_down_sync_i(
    lanes: u64,
    value: u32,
    distance: u32,
    width: u32,
) -> u32 {
    let ([x, y, z], [row, column, _]) = (target::thread_xyz(), target::threads_xyz());
    let lane = ((z * column + y) * row + x) & (target::warp_size() - 1);
    let is_inside = (lane & width.wrapping_sub(1)).saturating_add(distance) < width;
    // SAFETY: the header has each of the lanes make this call.
    unsafe { target::shuffle(lanes, value, if is_inside { lane + distance } else { lane }) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompx_shfl_down_sync_l(
    lanes: u64,
    value: u64,
    distance: u32,
    width: u32,
) -> u64 {
    let half = |shift: u32| {
        // SAFETY: as for the narrower form.
        u64::from(unsafe { ompx_shfl_down_sync_i(lanes, (value >> shift) as u32, distance, width) })
    };
    half(0) | half(32) << 32
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompx_shfl_down_sync_f(
    lanes: u64,
    value: f32,
    distance: u32,
    width: u32,
) -> f32 {
    // SAFETY: as for the integer form.
    f32::from_bits(unsafe { ompx_shfl_down_sync_i(lanes, value.to_bits(), distance, width) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompx_shfl_down_sync_d(
    lanes: u64,
    value: f64,
    distance: u32,
    width: u32,
) -> f64 {
    // SAFETY: as for the integer form.
    f64::from_bits(unsafe { ompx_shfl_down_sync_l(lanes, value.to_bits(), distance, width) })
}
