//! `omp_target_memcpy`, `omp_target_memset`, and their rectangular and asynchronous forms.
//!
//! Each is unsafe in the same way: its pointers must have the bytes that its arguments describe.

use offramp_core::mapping::{Dimension, Runs};
use offramp_runtime::internal::Pointer;
use offramp_system::arch::Caller;
use offramp_system::stderr;

use super::deferred::{self, DependObjects};
use crate::abi::{self, FAILURE, SUCCESS};
use crate::devices;
use crate::stop::stop_with;

/// A routine's pointer, unless it is null or its device number means nothing.
fn pointer(routine: &str, address: usize, device: i32) -> Option<Pointer<'static>> {
    let space = devices::for_routine(routine, device)?;
    if address == 0 {
        stderr::warn(format_args!("{routine}: a pointer is null"));
    }
    (address != 0).then_some(Pointer { space, address })
}

/// A copy whose arguments have been checked: runs of equal length on both sides.
struct CheckedCopy {
    routine: &'static str,
    to: (Pointer<'static>, Runs),
    from: (Pointer<'static>, Runs),
}

impl CheckedCopy {
    fn contiguous(
        ends: [usize; 2],
        len: usize,
        offsets: [usize; 2],
        devices: [i32; 2],
    ) -> Option<Self> {
        const ROUTINE: &str = "omp_target_memcpy";
        let side = |i: usize| {
            Some((pointer(ROUTINE, ends[i], devices[i])?.plus(offsets[i]), Runs::new([], len)))
        };
        Some(Self { routine: ROUTINE, to: side(0)?, from: side(1)? })
    }

    unsafe fn run(self, caller: Caller) -> i32 {
        let Self { routine, to: (to, to_runs), from: (from, from_runs) } = self;
        let len = to_runs.run_len();
        let copied = to_runs.zip(from_runs).try_for_each(|(to_offset, from_offset)| {
            let (to, from) = (to.plus(to_offset), from.plus(from_offset));
            // SAFETY: the program vouches for each run.
            unsafe { devices::call(caller).copy(routine, to, from, len) }
        });
        devices::status(routine, copied)
    }

    unsafe fn run_later(self, count: i32, objects: DependObjects, caller: Caller) -> i32 {
        let (routine, caller) = (self.routine, caller.with_mark(true));
        // SAFETY: the caller's promise.
        unsafe {
            deferred::submit(count, objects, move || stop_on_failure(routine, self.run(caller)))
        }
    }
}

/// A task has no caller to return an error to, and going on would compute with missing data.
fn stop_on_failure(routine: &str, status: i32) {
    if status != SUCCESS {
        stop_with(None, format_args!("an asynchronous {routine} failed"), &[]);
    }
}

pub(crate) unsafe extern "C" fn copy(
    to: usize,
    from: usize,
    len: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: i32,
    from_device: i32,
    caller: Caller,
) -> i32 {
    if len == 0 {
        return SUCCESS;
    }
    let copy = CheckedCopy::contiguous(
        [to, from],
        len,
        [to_offset, from_offset],
        [to_device, from_device],
    );
    // SAFETY: the caller's promise.
    copy.map_or(FAILURE, |copy| unsafe { copy.run(caller) })
}

pub(crate) unsafe extern "C" fn copy_later(
    to: usize,
    from: usize,
    len: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: i32,
    from_device: i32,
    count: i32,
    objects: DependObjects,
    caller: Caller,
) -> i32 {
    if len == 0 {
        // An empty block's pointer is null, and later tasks still wait for this one's dependences.
        // SAFETY: the caller's promise.
        return unsafe { deferred::submit(count, objects, || {}) };
    }
    let copy = CheckedCopy::contiguous(
        [to, from],
        len,
        [to_offset, from_offset],
        [to_device, from_device],
    );
    // SAFETY: the caller's promise.
    copy.map_or(FAILURE, |copy| unsafe { copy.run_later(count, objects, caller) })
}

/// One side of a rectangular copy, as the program gives it.
struct Rectangle {
    address: usize,
    offsets: *const usize,
    extents: *const usize,
    device: i32,
}

impl Rectangle {
    const ROUTINE: &str = "omp_target_memcpy_rect";

    /// The rows of the block `volume`, if it lies inside the array.
    unsafe fn rows(
        &self,
        volume: &[usize],
        element_size: usize,
    ) -> Option<(Pointer<'static>, Runs)> {
        let end = pointer(Self::ROUTINE, self.address, self.device)?;
        // SAFETY: the caller's promise.
        let (offsets, extents) = unsafe {
            (abi::array(self.offsets, volume.len()), abi::array(self.extents, volume.len()))
        };

        let mut stride = element_size;
        let mut dimension = |axis: usize| {
            let (offset, extent, count) = (*offsets.get(axis)?, *extents.get(axis)?, volume[axis]);
            // The outermost extent takes no part in addressing, so programs are lax about it.
            if axis > 0 && offset.checked_add(count)? > extent {
                return None;
            }
            let dimension = Dimension { offset: offset.checked_mul(stride)?, count, stride };
            stride = stride.checked_mul(extent)?;
            Some(dimension)
        };

        let inside_out: Option<Vec<Dimension>> =
            (0..volume.len()).rev().map(&mut dimension).collect();
        let Some((row, outer)) = inside_out.as_deref().and_then(<[Dimension]>::split_first) else {
            stderr::warn(format_args!(
                "{}: the block is missing, or lies outside its array",
                Self::ROUTINE
            ));
            return None;
        };
        Some((
            end.plus(row.offset),
            Runs::new(outer.iter().rev().copied(), row.count.checked_mul(row.stride)?),
        ))
    }
}

/// Defines a rectangular copy, with `$finish` for what it does once the arguments are checked.
macro_rules! rectangular_copy {
    ($name:ident($($extra:ident: $extra_type:ty),*) => $finish:ident) => {
        pub(crate) unsafe extern "C" fn $name(
            to: usize,
            from: usize,
            element_size: usize,
            rank: i32,
            volume: *const usize,
            to_offsets: *const usize,
            from_offsets: *const usize,
            to_extents: *const usize,
            from_extents: *const usize,
            to_device: i32,
            from_device: i32,
            $($extra: $extra_type,)*
            caller: Caller,
        ) -> i32 {
            // Two null pointers ask how many dimensions are supported.
            if to == 0 && from == 0 {
                return i32::MAX;
            }
            let to = Rectangle { address: to, offsets: to_offsets, extents: to_extents, device: to_device };
            let from = Rectangle { address: from, offsets: from_offsets, extents: from_extents, device: from_device };
            // SAFETY: the caller's promise.
            unsafe {
                let volume = abi::array(volume, usize::try_from(rank).unwrap_or(0));
                let rows = |side: &Rectangle| side.rows(volume, element_size);
                let Some((to, from)) = rows(&to).and_then(|to| Some((to, rows(&from)?))) else { return FAILURE };
                if element_size == 0 {
                    stderr::warn(format_args!("{}: the element size is 0", Rectangle::ROUTINE));
                    return FAILURE;
                }
                CheckedCopy { routine: Rectangle::ROUTINE, to, from }.$finish($($extra,)* caller)
            }
        }
    };
}

rectangular_copy!(copy_rectangle() => run);
rectangular_copy!(copy_rectangle_later(count: i32, objects: DependObjects) => run_later);

const FILL_ROUTINE: &str = "omp_target_memset";

unsafe fn fill_at(to: Pointer<'static>, value: i32, len: usize, caller: Caller) -> i32 {
    // SAFETY: the program vouches for the range.
    let filled = unsafe { devices::call(caller).fill(FILL_ROUTINE, to, value as u8, len) };
    devices::status(FILL_ROUTINE, filled)
}

pub(crate) unsafe extern "C" fn fill(
    address: usize,
    value: i32,
    len: usize,
    device: i32,
    caller: Caller,
) -> usize {
    // SAFETY: the caller's promise.
    let status = pointer(FILL_ROUTINE, address, device)
        .map(|end| unsafe { fill_at(end, value, len, caller) });
    if status == Some(SUCCESS) { address } else { 0 }
}

pub(crate) unsafe extern "C" fn fill_later(
    address: usize,
    value: i32,
    len: usize,
    device: i32,
    count: i32,
    objects: DependObjects,
    caller: Caller,
) -> usize {
    let Some(end) = pointer(FILL_ROUTINE, address, device) else { return 0 };
    // SAFETY: the caller's promise.
    unsafe {
        deferred::submit(count, objects, move || {
            stop_on_failure(FILL_ROUTINE, fill_at(end, value, len, caller.with_mark(true)))
        })
    };
    address
}
