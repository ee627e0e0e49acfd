//! Broadcasting one thread's variables to its region.
//!
//! A variable on a thread's own stack cannot be read by any other, so the source first copies it to
//! the heap. The compiler does not say how large it is, so the copy gets as much room as a stack can
//! have, and teams take turns.

use core::ptr::NonNull;
use core::slice;
use core::sync::atomic::{AtomicPtr, Ordering};

use offramp_device::{SpinLock, heap, target, team_local};

use crate::Ident;
use crate::sync::barrier;
use crate::team::Place;

/// NVIDIA's limit on a thread's stack, which is above AMD's.
const LARGEST_VARIABLE: usize = 512 << 10;

type Variable = NonNull<u8>;

static TURN: SpinLock = SpinLock::new();

team_local! {
    /// The list of the source's variables. It is set by a swap: after a plain store, LLVM's OpenMP
    /// optimiser gives each reader the value that it would itself have stored.
    broadcast: *mut Variable = 8 bytes;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_copyprivate(
    _: Ident,
    place: Place,
    list_size: usize,
    own: *mut Variable,
    assign: unsafe extern "C" fn(*mut Variable, *mut Variable),
    is_source: i32,
) {
    let place = place.decoded();
    if place.size() == 1 {
        return;
    }
    // SAFETY: all threads of the region make this call, each with its list, and one is the source.
    unsafe {
        let originals = slice::from_raw_parts(own, list_size / size_of::<Variable>());
        let source = (is_source != 0).then(|| heap::require(list_size).cast::<Variable>());
        if let Some(list) = source {
            TURN.lock();
            for (index, &variable) in originals.iter().enumerate() {
                let is_private = target::is_private(variable.as_ptr());
                list.add(index).write(if is_private {
                    heap::require(LARGEST_VARIABLE)
                } else {
                    variable
                });
            }
            assign(list.as_ptr(), own);
            AtomicPtr::from_ptr(broadcast().address()).swap(list.as_ptr(), Ordering::Relaxed);
        }
        barrier(place);
        if is_source == 0 {
            assign(own, broadcast().get());
        }
        barrier(place);
        if let Some(list) = source {
            let copies =
                slice::from_raw_parts(list.as_ptr(), originals.len()).iter().zip(originals);
            copies
                .filter(|(copy, original)| copy != original)
                .for_each(|(copy, _)| heap::release(*copy));
            heap::release(list.cast());
            TURN.unlock();
        }
    }
}
