//! Starting a parallel region.

use core::ptr::NonNull;

use offramp_device::{console, heap, target, team_local};

use crate::invoke::{Word, invoke};
use crate::kernel::{self, Wrapper};
use crate::team::{self, Place};
use crate::{Ident, queries, sync};

const INLINE_ARGUMENTS: usize = 16;

team_local! {
    /// Where the workers find a region's arguments: in `argument_space`, or on the heap.
    shared_arguments: *mut Word = 8 bytes;
    argument_space: [Word; INLINE_ARGUMENTS] = 128 bytes;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_parallel_60(
    _: Ident,
    place: Place,
    condition: i32,
    asked: i32,
    _binding: i32,
    region: *const (),
    wrapper: Option<Wrapper>,
    arguments: *const Word,
    count: usize,
    is_strict: i32,
) {
    let outer = place.before_region();
    // flang writes no wrapper, and leaves a region's variables on a stack that workers cannot read.
    let has_no_workers = outer.is_generic()
        // SAFETY: the kernel's entry sets it.
        && (wrapper.is_none() || unsafe { team::regions_are_serial().get() });
    let size = match asked {
        _ if condition == 0 || outer.is_in_region() || has_no_workers => 1,
        1.. => outer.thread_limit().min(asked as u32),
        _ => queries::default_team_size(outer),
    };
    if is_strict != 0 && condition != 0 && asked > size as i32 {
        console::fail(&[
            b"a parallel region cannot have the threads that num_threads(strict) demands",
        ]);
    }
    // SAFETY: outside any region, all threads of an SPMD kernel are here together, and of a generic
    // kernel only the main one. The compiler matches the arguments to the region.
    unsafe {
        if outer.is_generic() && size > 1 {
            return hand_to_workers(size, wrapper, arguments, count);
        }
        let inner = enter(outer, size);
        let is_whole_block =
            condition != 0 && asked < 1 && !outer.is_generic() && !outer.is_in_region();
        let inner = if is_whole_block { Place::in_region_of_block() } else { inner };
        if inner.number() < size {
            invoke(veiled(region, is_strict), inner, arguments, count);
        }
        leave(outer);
    }
}

/// The same address, since `flag` is 0 or 1, in a form that the optimiser sees through only after inlining. Otherwise it makes
/// nested regions direct calls of this function's own, which it has by then marked as not recursive.
#[inline(always)]
fn veiled(region: *const (), flag: i32) -> *const () {
    region.mask(!((flag as u32 >> 1) as usize))
}

#[inline(always)]
unsafe fn enter(outer: Place, size: u32) -> Place {
    // SAFETY: as for the caller. The barrier keeps a slow thread from seeing the new size early.
    unsafe {
        if outer.is_in_region() {
            let Some(nesting) = team::own_nesting().get().checked_add(1) else {
                console::fail(&[b"parallel regions are nested more than 256 deep"])
            };
            team::own_nesting().set(nesting);
            return outer.nested();
        }
        if !outer.is_generic() {
            sync::reset_barrier();
            target::sync_block();
        }
        team::region_size().set(size);
    }
    outer.in_region(size)
}

#[inline(always)]
unsafe fn leave(outer: Place) {
    // SAFETY: as for the caller.
    unsafe {
        if outer.is_in_region() {
            return team::own_nesting().set(team::own_nesting().get().wrapping_sub(1));
        }
        if !outer.is_generic() {
            target::sync_block();
        }
        team::region_size().set(0);
    }
}

#[inline(always)]
unsafe fn hand_to_workers(
    size: u32,
    wrapper: Option<Wrapper>,
    arguments: *const Word,
    count: usize,
) {
    // The arguments are on the main thread's own stack, which the workers cannot read.
    let spilled: Option<NonNull<u8>> =
        (count > INLINE_ARGUMENTS).then(|| heap::require(count * size_of::<Word>()));
    let shared: *mut Word =
        spilled.map_or(argument_space().address().cast(), |heap| heap.as_ptr().cast());
    // SAFETY: the workers are waiting at the first barrier, and have finished at the second.
    unsafe {
        (0..count).for_each(|index| shared.add(index).write(arguments.add(index).read()));
        shared_arguments().set(shared);
        kernel::pending_region().set(wrapper);
        team::region_size().set(size);
        sync::reset_barrier();
        target::sync_block_apart();
        target::sync_block_apart();
        team::region_size().set(0);
        if let Some(spilled) = spilled {
            heap::release(spilled);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_get_shared_variables(arguments: &mut *mut Word) {
    // SAFETY: only a region's wrapper calls this, after the main thread has set it.
    *arguments = unsafe { shared_arguments().get() };
}

/// A GPU's threads cannot move, so there is no binding to choose.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_proc_bind(_: Ident, _: Place, _binding: i32) {}
