//! CPU devices. Each has its own memory and its own copy of every image, in the host's process.

mod builtins;
mod call;
mod controls;
mod fortran;
mod fortran_loops;
mod grid;
mod image;
mod indirect;
mod libomp;
mod memory;
mod native;
mod ordered;
mod position;
#[doc(hidden)]
pub mod rewrite;
mod run;
mod shared;
mod teams;
mod units;

use std::ffi::CStr;
use std::ptr;

use offramp_core::image::elf::{ENDIAN, Elf};
use offramp_plugin::table::{
    self, Binding, Description, Direction, Image, Launch, Load, MemoryKind, Queue, SymbolKind,
};
use offramp_plugin::{Failure, Plugin, export_plugin};
use offramp_system::{arch, environment};

use crate::image::LoadedImage;
use crate::native::NativeImage;

/// As many as LLVM's runtime offers, so that programs behave alike.
const DEFAULT_DEVICES: usize = 4;
const MAX_DEVICES: usize = 16;
const DEVICE_COUNT_VARIABLE: &str = "OFFRAMP_CPU_DEVICES";

struct Cpu;

/// What an image's handle points at.
enum CpuImage {
    Shared(Box<LoadedImage>),
    Native(NativeImage),
}

export_plugin!(offramp_plugin_cpu, Cpu);

impl Plugin for Cpu {
    const BINDS: bool = true;
    const COPIES_BETWEEN: bool = true;

    fn recognizes(image: &Image<'_>) -> bool {
        image.format == table::FORMAT_NATIVE
            || image.format == table::FORMAT_ELF && image.machine == u32::from(arch::ELF_MACHINE)
    }

    fn start() -> Result<i32, Failure> {
        // The first use of the lock prepares it for `fork`, which must be before any thread can hold it.
        drop(shared::lock());
        Ok(device_count() as i32)
    }

    fn describe(_device: i32) -> Result<Description, Failure> {
        let flags =
            table::SEES_HOST | table::SURVIVES_FORK | table::LOADS_EARLY | table::PLAIN_MEMORY;
        Ok(Description::new("CPU", arch::NAME, offramp_system::memory::usable_bytes(), flags))
    }

    fn rank(_device: i32, image: &Image<'_>) -> Result<i32, Failure> {
        if image.format == table::FORMAT_NATIVE {
            return Ok(1);
        }
        let elf = Elf::parse(image.bytes.get()).map_err(Failure::new)?;
        let is_dynamic = |segment: &object::elf::ProgramHeader64<_>| {
            segment.p_type.get(ENDIAN) == object::elf::PT_DYNAMIC
        };
        if elf.header().e_type.get(ENDIAN) != object::elf::ET_DYN
            || !elf.segments().iter().any(is_dynamic)
        {
            return Err(Failure::new("it is not a shared object"));
        }
        Ok(1)
    }

    fn open(_device: i32) -> Result<(), Failure> {
        Ok(())
    }

    fn numbered(device: i32, number: i32) {
        builtins::set_device_number(device as usize, number);
        controls::read(device as usize, number as u32);
    }

    unsafe fn load_image(device: i32, load: &Load<'_>) -> Result<usize, Failure> {
        // SAFETY: the runtime vouches for the image's code and for the bindings.
        let image = unsafe {
            match load.image.format {
                table::FORMAT_NATIVE => CpuImage::Native(NativeImage::new(load)),
                _ => CpuImage::Shared(LoadedImage::load(device as usize, load)?.into()),
            }
        };
        Ok(Box::into_raw(Box::new(image)).expose_provenance())
    }

    unsafe fn unload_image(_device: i32, handle: usize) {
        // SAFETY: `load_image` made the handle from a box, and the runtime gives it back once.
        drop(unsafe { Box::from_raw(ptr::with_exposed_provenance_mut::<CpuImage>(handle)) });
    }

    unsafe fn find_symbol(
        _device: i32,
        handle: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        // SAFETY: the runtime passes a handle that it has not unloaded.
        let image = unsafe { loaded(handle) };
        let handle = |kernel: &run::CpuKernel| ptr::from_ref(kernel).expose_provenance();
        let found = match (image, kind) {
            (CpuImage::Shared(image), SymbolKind::Kernel) => image.kernel(name).map(handle),
            (CpuImage::Shared(image), _) => image.address_of(name),
            (CpuImage::Native(image), SymbolKind::Kernel) => image.kernel(name).map(handle),
            (CpuImage::Native(_), _) => None,
        };
        Ok(found)
    }

    unsafe fn bind(_device: i32, handle: usize, binding: &Binding<'_>) -> Result<(), Failure> {
        // SAFETY: the runtime passes a handle that it has not unloaded, and vouches for the address.
        unsafe {
            match loaded(handle) {
                CpuImage::Shared(image) => image.bind(binding),
                CpuImage::Native(_) => Err(Failure::new("the program's own code imports nothing")),
            }
        }
    }

    #[inline]
    fn allocate(_device: i32, size: usize, _kind: MemoryKind) -> Result<usize, Failure> {
        memory::allocate(size).ok_or(Failure::OutOfMemory)
    }

    unsafe fn release(_device: i32, address: usize, _kind: MemoryKind) -> Result<(), Failure> {
        // SAFETY: the runtime gives back an address from `allocate`, once.
        unsafe { memory::release(address) };
        Ok(())
    }

    #[inline]
    unsafe fn copy(
        _device: i32,
        _direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        _queue: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for both ranges.
        unsafe { memory::copy(to, from, size) };
        Ok(())
    }

    unsafe fn copy_between(
        to: (i32, usize),
        from: (i32, usize),
        size: usize,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for both ranges.
        unsafe { memory::copy(to.1, from.1, size) };
        Ok(())
    }

    #[inline]
    unsafe fn launch(
        _device: i32,
        kernel: usize,
        launch: &Launch<'_>,
        _queue: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: `find_symbol` made the handle from a kernel of an image that is still loaded, and
        // the runtime vouches for the parameters.
        unsafe { (*ptr::with_exposed_provenance::<run::CpuKernel>(kernel)).run(launch) }
    }
}

/// # Safety
/// `handle` must come from `load_image`, and not have been unloaded.
unsafe fn loaded<'a>(handle: usize) -> &'a CpuImage {
    // SAFETY: the caller's promise.
    unsafe { &*ptr::with_exposed_provenance::<CpuImage>(handle) }
}

fn device_count() -> usize {
    environment::number(DEVICE_COUNT_VARIABLE, 1..=MAX_DEVICES as u64)
        .map_or(DEFAULT_DEVICES, |count| count as usize)
}
