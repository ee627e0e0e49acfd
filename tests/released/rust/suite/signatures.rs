//! Every item of `offramp`'s host side, with its signature and traits. Compiling this is the test.

#![expect(dead_code, reason = "nothing here is run")]

use std::fmt::Debug;
use std::ops::RangeBounds;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use offramp::device::Xyz;
use offramp::{
    Argument, Buffer, Call, Device, Error, Event, Grid, Kernel, Module, Queue, Result, Runtime,
    Slice, SliceMut,
};

/// Compiles only if each type has all the traits.
macro_rules! implement {
    ($($type:ty),+ => $($traits:tt)+) => {{
        fn has<T: $($traits)+>() {}
        $(has::<$type>();)+
    }};
}
pub(crate) use implement;

fn traits() {
    implement!(Runtime, Device, Module, Kernel, Queue, Grid, Error => Debug + Send + Sync + Unpin);
    implement!(Buffer<u8>, Slice<'_, u8>, SliceMut<'_, u8> => Debug + Send + Sync + Unpin);
    implement!(Argument<'_>, Call<'_, u8>, Event<u8> => Debug + Send + Sync + Unpin);
    implement!(Grid, Event<u8> => UnwindSafe + RefUnwindSafe);
    implement!(Runtime, Device, Module, Kernel => Clone + 'static);
    implement!(Grid, Slice<'_, u8> => Copy);
    implement!(Grid, Device => Eq);
    implement!(Runtime => Default);
    implement!(Error => std::error::Error + 'static);
}

fn runtime() {
    let _: fn() -> Runtime = Runtime::new;
    let _: fn(&[&str]) -> Runtime = Runtime::with_plugins;
    let _: fn(&Runtime) -> Vec<Device> = Runtime::devices;
    let _: fn(&Runtime) -> Result<Device> = Runtime::best_device;
    let _: unsafe fn(&Runtime, &[u8]) -> Result<Module> = Runtime::load;
}

fn load_file<P: AsRef<Path>>() -> unsafe fn(&Runtime, P) -> Result<Module> {
    Runtime::load_file
}

fn device<T: Pod, A>() {
    let _: fn(&Device) -> &str = Device::plugin;
    let _: [fn(&Device) -> String; 2] = [Device::name, Device::arch];
    let _: fn(&Device) -> Option<u64> = Device::memory;
    let _: fn(&Device, &[T]) -> Result<Buffer<T>> = Device::upload::<T>;
    let _: fn(&Device, usize) -> Result<Buffer<T>> = Device::zeros::<T>;
    let _: fn(&Device, Grid, Call<'_, A>) -> Result<()> = Device::launch::<A>;
    let _: fn(&Device) -> Result<Queue> = Device::queue;
    let _: fn(&Device, u64, &str) -> Result<Kernel> = Device::sycl_kernel;
}

fn mapping<T: Pod, R, E: From<Error>, Read, Write>()
where
    Read: FnOnce(Slice<'_, T>) -> Result<R, E>,
    Write: FnOnce(SliceMut<'_, T>) -> Result<R, E>,
{
    let _: fn(&Device, &[T], Read) -> Result<R, E> = Device::map::<T, R, E>;
    let _: fn(&Device, &mut [T], Write) -> Result<R, E> = Device::map_mut::<T, R, E>;
}

fn buffer<T: Pod, R: RangeBounds<usize>>() {
    let _: fn(&Buffer<T>) -> &Device = Buffer::device;
    let _: fn(&Buffer<T>) -> usize = Buffer::len;
    let _: fn(&Buffer<T>) -> bool = Buffer::is_empty;
    let _: fn(&Buffer<T>, R) -> Slice<'_, T> = Buffer::slice;
    let _: fn(&mut Buffer<T>, R) -> SliceMut<'_, T> = Buffer::slice_mut;
    let _: fn(&Buffer<T>) -> Result<Vec<T>> = Buffer::to_vec;
}

fn slice<'a, 'b: 'a, T: Pod, R: RangeBounds<usize>>() {
    let _: fn(&Slice<'a, T>) -> usize = Slice::len;
    let _: fn(&Slice<'a, T>) -> bool = Slice::is_empty;
    let _: fn(Slice<'a, T>, R) -> Slice<'a, T> = Slice::slice;
    let _: fn(&Slice<'a, T>, &mut [T]) -> Result<()> = Slice::copy_to;
    let _: fn(&Slice<'a, T>) -> Result<Vec<T>> = Slice::to_vec;
    let _: fn(&'a Buffer<T>) -> Slice<'a, T> = Slice::from;
    let _: fn(&'a SliceMut<'b, T>) -> Slice<'a, T> = Slice::from;
}

fn slice_mut<'a, 'b: 'a, T: Pod, R: RangeBounds<usize>, S: Into<Xyz>, O: Into<Slice<'b, T>>>() {
    let _: fn(&SliceMut<'a, T>) -> usize = SliceMut::len;
    let _: fn(&SliceMut<'a, T>) -> bool = SliceMut::is_empty;
    let _: for<'c> fn(&'c SliceMut<'a, T>, R) -> Slice<'c, T> = SliceMut::slice;
    let _: for<'c> fn(&'c mut SliceMut<'a, T>, R) -> SliceMut<'c, T> = SliceMut::slice_mut;
    let _: fn(SliceMut<'a, T>, S) -> Result<SliceMut<'a, T>> = SliceMut::shaped;
    let _: fn(&mut SliceMut<'a, T>, &[T]) -> Result<()> = SliceMut::copy_from;
    let _: fn(&mut SliceMut<'a, T>, O) -> Result<()> = SliceMut::copy_from_device;
    let _: fn(&'a mut Buffer<T>) -> SliceMut<'a, T> = SliceMut::from;
    let _: fn(&'a mut SliceMut<'b, T>) -> SliceMut<'a, T> = SliceMut::from;
}

fn grid<A: Into<Xyz>, B: Into<Xyz>>() {
    let _: [fn(A, B) -> Grid; 2] = [Grid::new, Grid::covering];
    let _: fn(Grid, usize) -> Grid = Grid::with_shared_memory;
}

fn queue<R: Send + 'static, W: FnOnce(&Device) -> Result<R> + Send + 'static>() {
    let _: fn(&Queue, W) -> Event<R> = Queue::submit::<R>;
    let _: fn(&Event<R>) -> bool = Event::is_done;
    let _: fn(Event<R>) -> Result<R> = Event::wait;
}

fn foreign<'a, T: Pod, Read: Into<Slice<'a, T>>, Write: Into<SliceMut<'a, T>>>() {
    let _: fn(&Module) -> Result<Device> = Module::best_device;
    let _: fn(&Module, &Device, &str) -> Result<Kernel> = Module::kernel;
    let _: unsafe fn(&Kernel, Grid, &[Argument<'a>]) -> Result<()> = Kernel::launch;
    let _: fn(T) -> Argument<'a> = Argument::value::<T>;
    let _: fn(Read) -> Argument<'a> = Argument::slice::<T>;
    let _: fn(Write) -> Argument<'a> = Argument::slice_mut::<T>;
}

fn error(error: Error) {
    let _: [fn(String) -> Error; 4] =
        [Error::NoDevice, Error::InvalidArgument, Error::Image, Error::Device];
    match error {
        Error::Panic { message, file, line, .. } => {
            let _: (String, String, u32) = (message, file, line);
        }
        Error::OutOfMemory { bytes, .. } => {
            let _: usize = bytes;
        }
        Error::File { path, source, .. } => {
            let _: (PathBuf, std::io::Error) = (path, source);
        }
        _ => {}
    }
}

fn result(result: Result<u8>) -> std::result::Result<u8, Error> {
    result
}
