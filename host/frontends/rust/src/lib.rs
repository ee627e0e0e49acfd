//! Write kernels in Rust, and run them on the CPU and on NVIDIA and AMD GPUs.
//!
//! ```
//! use offramp::device::*;
//! use offramp::{Grid, Runtime, kernel};
//!
//! #[kernel]
//! fn saxpy(thread: &Thread, a: f32, x: &[f32], mut y: Disjoint<f32>) {
//!     if let Some(y) = y.own() {
//!         *y += a * x[thread.index().x];
//!     }
//! }
//!
//! let device = Runtime::new().best_device()?;
//! let x = device.upload(&[1.0; 1000])?;
//! let mut y = device.upload(&[2.0; 1000])?;
//! device.launch(Grid::covering(1000, 256), saxpy(3.0, &x, &mut y))?;
//! assert_eq!(y.to_vec()?, [5.0; 1000]);
//! # Ok::<(), offramp::Error>(())
//! ```
//!
//! That needs only cargo, and runs on every core. For GPUs, put the kernels in a `no_std` library whose
//! build script calls `offramp_build::gpu_images()`.
//!
//! - Every call of a [`Device`] waits for its work. Those of a [`Stream`] do not: whatever next uses
//!   the same memory waits for them.
//! - Whatever crosses to a device is plain bits: it implements [`bytemuck::Pod`].
//! - Safe kernels cannot race. They write to what is their own, or through atomics.

#![cfg_attr(not(unix), no_std)]
#![warn(missing_docs)]

#[cfg(unix)]
mod host;

#[cfg(unix)]
pub use host::*;

/// Makes a function a kernel, which every thread of a launch runs.
///
/// It takes [`&Thread`](device::Thread), and then any of these:
///
/// | The kernel takes | The host passes | A thread may |
/// |---|---|---|
/// | `T` | `T` | use its own copy |
/// | `&[T]` | `&Buffer<T>` or [`Slice`] | read any element |
/// | [`Disjoint<T>`](device::Disjoint) | `&mut Buffer<T>` or [`SliceMut`] | change its own elements |
/// | [`Rows<T>`](device::Rows) | a [shaped](SliceMut::shaped) [`SliceMut`] | change its own rows |
/// | <code>&[[Atomic](device::Atomic)&lt;T>]</code> | `&mut Buffer<T>` or [`SliceMut`] | change any element |
/// | <code>&[[SharedCell](device::SharedCell)&lt;T>]</code> | `&mut Buffer<T>` or [`SliceMut`] | replace any element |
/// | `#[shared] &S` | nothing | change its block's copy |
/// | `#[shared] &[S]` | the length | change any element of its block's copy |
///
/// `#[per_block]` or `#[per_warp]` on a `Disjoint` or `Rows` divides it among those instead of the threads.
///
/// Shared memory is an `Atomic`, a `SharedCell` or nested arrays of them, up to 48 KiB in all. It starts with
/// unspecified values. More does not compile, or if the launch chooses the length, is an error:
///
/// ```compile_fail,E0080
/// # use offramp::device::*;
/// #[offramp::kernel]
/// fn greedy(_: &Thread, #[shared] _all: &[Atomic<f64>; 8192]) {}
/// ```
///
/// On the host, the function takes the middle column and returns a [`Call`] for [`Device::launch`]. If
/// the kernel is an `unsafe fn`, so is that.
///
/// ```
/// use offramp::device::*;
///
/// #[offramp::kernel]
/// fn reverse(thread: &Thread, mut values: Disjoint<u32>, #[shared] staged: &[Atomic<u32>; 4]) {
///     let (own, at) = (values.own().unwrap(), thread.index_in_block().x);
///     staged[at].store(*own);
///     thread.barrier();
///     *own = staged[3 - at].load();
/// }
///
/// let device = offramp::Runtime::new().best_device()?;
/// let mut values = device.upload(&[1, 2, 3, 4, 5, 6, 7, 8])?;
/// device.launch(offramp::Grid::new(2, 4), reverse(&mut values))?;
/// assert_eq!(values.to_vec()?, [4, 3, 2, 1, 8, 7, 6, 5]);
/// # Ok::<(), offramp::Error>(())
/// ```
///
/// # Options
///
/// | Option | Meaning |
/// |---|---|
/// | `instances(<f32, 64>, <u32, 256>)` | The generic arguments that it is compiled for. A call with others does not compile |
/// | `max_threads = N` | A larger block is an error on every device, so a GPU may give each thread more registers |
/// | `min_blocks = N` | With `max_threads`: NVIDIA's compiler leaves a multiprocessor room for this many blocks |
/// | `fma` | A GPU may fuse a multiplication and an addition, in the kernel and what is inlined in it |
///
/// ```
/// use core::ops::Add;
///
/// use offramp::device::*;
///
/// #[offramp::kernel(instances(<u32, 4>, <f64, 64>), max_threads = N)]
/// fn sums<T: Pod + Add<Output = T>, const N: usize>(
///     thread: &Thread,
///     values: &[T],
///     #[per_block] mut sums: Disjoint<T>,
///     #[shared] scratch: &Scratch<T>,
/// ) {
///     let sum = thread.block_reduce(values[thread.index().x], scratch, T::add);
///     if let Some(own) = sums.own() {
///         *own = sum;
///     }
/// }
///
/// let device = offramp::Runtime::new().best_device()?;
/// let (values, mut out) = (device.upload(&[1, 2, 3, 4, 5, 6, 7, 8])?, device.zeros(2)?);
/// device.launch(offramp::Grid::new(2, 4), sums::<u32, 4>(&values, &mut out))?;
/// assert_eq!(out.to_vec()?, [10, 26]);
/// # Ok::<(), offramp::Error>(())
/// ```
pub use offramp_macros::kernel;

/// What kernels use. It is meant to be imported whole.
///
/// To print from a `no_std` kernel, call `offramp::device::println!`. A GPU's output appears when the
/// kernel ends.
pub mod device {
    #[cfg(unix)]
    #[doc(no_inline)]
    pub use std::{print, println};

    pub use offramp_kernel::{
        Atomic, Disjoint, Float, Half, Integer, Number, Pod, Rows, Scratch, SharedCell, Thread,
        Xyz, native,
    };
    #[cfg(not(unix))]
    pub use offramp_kernel::{print, println};
}

/// Not a stable interface: it serves `#[kernel]` and Offramp's own command.
#[doc(hidden)]
pub mod internal {
    pub use offramp_kernel::{packing, place, signature};
    #[cfg(unix)]
    pub use offramp_runtime::internal::*;

    #[cfg(unix)]
    pub use crate::host::call::Binder;
    #[cfg(unix)]
    pub use crate::host::records::{Images, Record};
}
