//! Device code from other compilers, launched by name.

use std::any::TypeId;
use std::ffi::CString;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;
use offramp_core::HostAddr;
use offramp_core::image::{Format, Image, container};
use offramp_core::registry::{Identity, Library, LibraryId};
use offramp_plugin::table::{Shape, VALUE_IS_FLOAT, VALUE_IS_SIGNED};
use offramp_runtime::internal::{Arguments, FoundKernel, Value, ValueClass};

use super::sycl::{Sycl, SyclObjects};
use super::usage::{Access, Use};
use crate::{Device, Error, Grid, Result, Runtime, Slice, SliceMut};

/// Device code from another compiler. It is unloaded when it and all its kernels have been dropped.
///
/// ```
/// use offramp::{Argument, Grid, Runtime};
///
/// # let file = std::env::temp_dir().join(format!("offramp-scale-{}.so", std::process::id()));
/// # let script = "echo 'void scale(float by, float *x) { *x *= by; }' | cc -shared -x c - -o \"$0\"";
/// # std::process::Command::new("sh").args(["-c", script]).arg(&file).status().unwrap();
/// // SAFETY: the file is ours, and has `void scale(float by, float *x)`.
/// unsafe {
///     let module = Runtime::new().load_file(&file)?;
///     let device = module.best_device()?;
///     let mut x = device.upload(&[3.0_f32])?;
///     let arguments = [Argument::value(2.0_f32), Argument::slice_mut(&mut x)];
///     module.kernel(&device, "scale")?.launch(Grid::new(1, 1), &arguments)?;
///     assert_eq!(x.to_vec()?, [6.0]);
/// }
/// # std::fs::remove_file(file).unwrap();
/// # Ok::<(), offramp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Module(Arc<ModuleCode>);

#[derive(Debug)]
enum ModuleCode {
    Images(RegisteredImages),
    Objects(SyclObjects),
}

#[derive(Debug)]
struct RegisteredImages {
    runtime: Runtime,
    id: LibraryId,
    identity: Identity,
}

impl Drop for RegisteredImages {
    fn drop(&mut self) {
        self.runtime.0.engine.unregister(self.identity);
    }
}

/// A kernel of a [`Module`], loaded on one device.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) device: Device,
    pub(crate) body: Body,
    pub(crate) _module: Option<Module>,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    /// The plugin's handle.
    Loaded(usize),
    Sycl(Arc<Sycl>),
}

/// One argument of a foreign [`Kernel`].
pub struct Argument<'a> {
    pub(crate) bytes: Vec<u8>,
    /// The plugin table's flags for its type.
    flags: usize,
    /// Whose memory it points into.
    pub(crate) device: Option<usize>,
    buffer: Option<Use<'a>>,
}

impl Runtime {
    /// Registers a cubin, a fat binary, PTX, an AMD code object, bitcode, a host shared object, or
    /// offload containers with any of those.
    ///
    /// It also registers one of AdaptiveCpp's HCF objects, or those that a program, library, object file
    /// or archive embeds, of which nothing else is then loaded. Their kernels may call each other's
    /// `SYCL_EXTERNAL` functions, and those of any other module that is alive.
    ///
    /// # Safety
    /// The code's constructors run when a kernel is first asked for, and a shared object is loaded into
    /// this process.
    pub unsafe fn load(&self, bytes: &[u8]) -> Result<Module> {
        // SAFETY: the caller's promise.
        unsafe { self.load_as("the module".into(), bytes) }
    }

    /// [`Runtime::load`] with the contents of a file.
    ///
    /// # Safety
    /// As for [`Runtime::load`].
    pub unsafe fn load_file(&self, path: impl AsRef<Path>) -> Result<Module> {
        let path = path.as_ref();
        let bytes =
            std::fs::read(path).map_err(|source| Error::File { path: path.into(), source })?;
        // SAFETY: the caller's promise.
        unsafe { self.load_as(path.display().to_string(), &bytes) }
    }

    /// # Safety
    /// As for [`Runtime::load`].
    unsafe fn load_as(&self, name: String, bytes: &[u8]) -> Result<Module> {
        match SyclObjects::register(self, &name, bytes)? {
            Some(objects) => Ok(Module(Arc::new(ModuleCode::Objects(objects)))),
            // SAFETY: the caller's promise.
            None => unsafe { self.load_images(name, bytes) },
        }
    }

    /// # Safety
    /// As for [`Runtime::load`].
    pub(crate) unsafe fn load_images(&self, name: String, bytes: &[u8]) -> Result<Module> {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        let images: Vec<Image> = match container::split(bytes) {
            containers if containers.is_empty() => Image::unpack(bytes),
            containers => containers.into_iter().flat_map(Image::unpack).collect(),
        };

        if let Some(why) = images.iter().find_map(Image::defect) {
            return Err(Error::Image(format!("{name} is damaged: {why}")));
        }
        if images.iter().all(|image| image.format() == Format::Unknown) {
            return Err(Error::Image(format!(
                "{name} is not device code in any format that Offramp knows"
            )));
        }

        // No table of entries is at address zero.
        let identity = Identity {
            entries: HostAddr(0),
            image: HostAddr(SERIAL.fetch_add(1, Ordering::Relaxed)),
        };
        let library = Library {
            name,
            identity,
            object: None,
            images,
            entries: Vec::new(),
            requirements: None,
        };
        // SAFETY: the caller's promise.
        let id = unsafe { self.0.engine.register(library) }.map_err(Error::of)?;
        Ok(Module(Arc::new(ModuleCode::Images(RegisteredImages {
            runtime: self.clone(),
            id,
            identity,
        }))))
    }
}

impl Module {
    /// The first device that can run the code. GPUs go first.
    pub fn best_device(&self) -> Result<Device> {
        match &*self.0 {
            ModuleCode::Images(RegisteredImages { runtime, id, .. }) => runtime.best_for(&[*id]),
            ModuleCode::Objects(objects) => objects.best_device(),
        }
    }

    /// Loads the code on the device unless it is there, and finds the kernel with this symbol.
    pub fn kernel(&self, device: &Device, name: &str) -> Result<Kernel> {
        let runtime: &Runtime = match &*self.0 {
            ModuleCode::Images(registration) => &registration.runtime,
            ModuleCode::Objects(objects) => objects.runtime(),
        };
        if !Arc::ptr_eq(&runtime.0, &device.runtime.0) {
            return Err(Error::InvalidArgument(format!(
                "{device:?} is of another runtime than the module"
            )));
        }
        let symbol = CString::new(name)
            .map_err(|_| Error::InvalidArgument(format!("{name:?} is not a symbol")))?;
        let body = match &*self.0 {
            ModuleCode::Images(RegisteredImages { id, .. }) => Body::Loaded(
                runtime.0.engine.find_named(device.engine(), *id, &symbol).map_err(Error::of)?,
            ),
            ModuleCode::Objects(objects) => Body::Sycl(Arc::new(objects.kernel(device, name)?)),
        };
        Ok(Kernel { name: name.into(), device: device.clone(), body, _module: Some(self.clone()) })
    }
}

impl Kernel {
    /// Runs the kernel once for each thread of the grid, and waits for them all. A plain function in a
    /// shared object takes a grid of one thread, and only numbers and pointers.
    ///
    /// A SYCL kernel takes one argument for each parameter of its table, or else the arguments in its
    /// source, which are cut up as the table says. It is compiled at its first launch, and again when a
    /// `specialized` value or a library that it imports from has changed.
    ///
    /// # Safety
    /// Offramp checks the arguments' sizes where the code records them, and nothing else. The kernel must
    /// take these types, stay inside the slices, write only to mutable ones, and not race.
    #[track_caller]
    pub unsafe fn launch(&self, grid: Grid, arguments: &[Argument<'_>]) -> Result<()> {
        if arguments
            .iter()
            .filter_map(|it| it.device)
            .any(|device| device != self.device.identity())
        {
            return Err(self.device.not_its_own(&self.name));
        }

        arguments
            .iter()
            .filter_map(|it| it.buffer)
            .try_for_each(|(usage, access)| usage.settle(access))?;

        let handle: usize = match &self.body {
            Body::Loaded(handle) => *handle,
            // SAFETY: the caller's promise.
            Body::Sycl(kernel) => return unsafe { kernel.launch(grid, arguments) },
        };
        let Some(shape) = grid.shape()? else { return Ok(()) };

        let values: Vec<Value<'_>> = arguments.iter().map(Argument::as_value).collect();
        // SAFETY: the caller vouches for the arguments, and the module keeps the kernel loaded.
        unsafe { self.run(handle, shape, Arguments::Values(&values)) }
    }

    /// Not a stable interface: it lets Offramp's own command run an OpenMP region.
    ///
    /// # Safety
    /// The region must take these words, by the shape's convention.
    #[doc(hidden)]
    #[track_caller]
    pub unsafe fn launch_region(&self, words: &[usize], shape: Shape) -> Result<()> {
        let Body::Loaded(handle) = self.body else {
            return Err(Error::InvalidArgument(format!("`{}` is not a region", self.name)));
        };
        // SAFETY: the caller's promise; the module keeps the kernel loaded.
        unsafe { self.run(handle, shape, Arguments::Words(words)) }
    }

    /// # Safety
    /// `handle` must be this kernel's, and it must be sound to run with these arguments.
    #[track_caller]
    unsafe fn run(&self, handle: usize, shape: Shape, arguments: Arguments<'_>) -> Result<()> {
        let kernel = FoundKernel { handle, name: Some(&self.name) };
        // SAFETY: the caller vouches for both.
        unsafe { self.device.run(HostAddr(0), kernel, shape, arguments) }
    }
}

impl<'a> Argument<'a> {
    fn as_value(&self) -> Value<'_> {
        let class: ValueClass = match self.flags {
            VALUE_IS_FLOAT => ValueClass::Float,
            VALUE_IS_SIGNED => ValueClass::Signed,
            _ => ValueClass::Bits,
        };
        Value::of(&self.bytes[..], class)
    }

    /// Not a stable interface: Offramp's own command learns its types as it runs.
    #[doc(hidden)]
    pub fn of_bytes(bytes: Vec<u8>, flags: usize) -> Self {
        Self { bytes, flags, device: None, buffer: None }
    }

    /// Not a stable interface, either.
    #[doc(hidden)]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn is_float(&self) -> bool {
        self.flags == VALUE_IS_FLOAT
    }

    pub(crate) fn part(&self, range: std::ops::Range<usize>) -> Self {
        Self { bytes: self.bytes[range].into(), ..*self }
    }

    /// A number, or a struct that the kernel takes by value.
    pub fn value<T: Pod>(value: T) -> Self {
        let (floats, signed) = (
            [TypeId::of::<f32>(), TypeId::of::<f64>()],
            [TypeId::of::<i8>(), TypeId::of::<i16>(), TypeId::of::<i32>(), TypeId::of::<i64>()],
        );
        let flags = match TypeId::of::<T>() {
            of if floats.contains(&of) => VALUE_IS_FLOAT,
            of if signed.contains(&of) => VALUE_IS_SIGNED,
            _ => 0,
        };
        Self { bytes: bytemuck::bytes_of(&value).into(), flags, device: None, buffer: None }
    }

    /// A pointer to elements that the kernel only reads.
    pub fn slice<T: Pod>(slice: impl Into<Slice<'a, T>>) -> Self {
        Self::pointer(slice.into(), Access::Read)
    }

    fn pointer<T: Pod>(slice: Slice<'a, T>, access: Access) -> Self {
        let (device, buffer) = (Some(slice.device.identity()), Some((slice.usage, access)));
        Self { device, buffer, ..Self::value(slice.address.0) }
    }

    /// A pointer to elements that the kernel may change.
    pub fn slice_mut<T: Pod>(slice: impl Into<SliceMut<'a, T>>) -> Self {
        Self::pointer(slice.into().elements, Access::Write)
    }
}

impl fmt::Debug for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Argument").field(&self.bytes).finish()
    }
}
