//! An image that has been compiled for the simulator and loaded on one device.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ffi::CStr;
use std::ptr;
use std::sync::{Arc, OnceLock};

use offramp_core::image::elf::Elf;
use offramp_device_protocol::{
    DEVICE_ENVIRONMENT, DeviceEnvironment, EXECUTION_MODE_SUFFIX, KERNEL_ENVIRONMENT_SUFFIX,
    KernelEnvironment, LIBRARY_ENVIRONMENT, SERVICES,
};
use offramp_gpu::fortran::HostLibrary;
use offramp_gpu::modules::{self, Lifetime};
use offramp_jit::checked::Span;
use offramp_jit::simulated::{
    BIND, BlockRecord, ENTRY_PREFIX, HOOK, Hook, LOOP_PREFIX, SHARED_ROOM_PREFIX, STACK_RECORD,
    ThreadLoop,
};
use offramp_jit::{CONSTRUCTOR, Compilation, DESTRUCTOR, IMPORT_TABLE, ImportedVariable, Jit};
use offramp_plugin::table::{Convention, Launch, Load, Shape};
use offramp_plugin::{Failure, SourceLine};
use offramp_system::loader::{MemoryFile, SharedObject};

use crate::context;
use crate::device::SimDevice;
use crate::limits::{Bitcode, HardwareLimits};
use crate::monitor;

/// Runs one thread of a kernel, or its [`ThreadLoop`], given the address of each parameter.
pub(crate) type ThreadEntry = unsafe extern "C" fn(*const *const usize);

type Bind = unsafe extern "C" fn(*mut BlockRecord);

pub(crate) struct SimKernel {
    pub(crate) symbol: String,
    pub(crate) entry: ThreadEntry,
    pub(crate) bind: Bind,
    pub(crate) thread_loop: Option<ThreadLoop>,
    pub(crate) parameter_sizes: Vec<usize>,
    pub(crate) warp_size: u32,
    /// Only an OpenMP region has one.
    pub(crate) environment: Option<KernelEnvironment>,
    pub(crate) code: Arc<LoadedCode>,
    pub(crate) limits: HardwareLimits,
    /// Where its image's table of indirect calls is.
    pub(crate) indirect_calls: Span,
}

impl SimKernel {
    /// Whether it is known that each thread runs to its end in one turn.
    pub(crate) fn never_waits(&self) -> bool {
        self.thread_loop.is_some_and(|it| it.waits == 0)
    }
}

/// A loaded image's file, which is kept for its source lines.
pub(crate) struct LoadedCode {
    base: usize,
    bytes: Vec<u8>,
}

impl LoadedCode {
    /// The line of the first of these addresses that has one.
    pub(crate) fn line_of(&self, frames: &[usize]) -> Option<SourceLine> {
        let offsets = frames.iter().filter_map(|address| address.checked_sub(self.base));
        offramp_lines::locate(offsets.map(|offset| (&self.bytes, offset)))
    }
}

pub(crate) struct SimModule {
    device: &'static SimDevice,
    addresses: HashMap<Box<[u8]>, usize>,
    kernels: HashMap<Box<[u8]>, SimKernel>,
    imports: Vec<ImportedVariable>,
    /// The image's device environment points into this.
    indirect_calls: Vec<[usize; 2]>,
    lifetime: Lifetime,
    fortran: Option<HostLibrary>,
    _loaded: (SharedObject, MemoryFile),
}

impl SimModule {
    pub(crate) fn load(
        jit: &'static Jit,
        device: &'static SimDevice,
        load: &Load<'_>,
    ) -> Result<Self, Failure> {
        let providers = load.providers.get().iter().map(|provider| provider.bytes.get());
        let compiled = jit
            .compile(Compilation::new(load.image.bytes.get(), providers, monitor::target()))
            .map_err(Failure::new)?;
        let definitions =
            Elf::parse(&compiled.code).and_then(|elf| elf.definitions()).map_err(Failure::new)?;

        let file = MemoryFile::new("offramp-image-on-sim", &compiled.code).map_err(Failure::new)?;
        // SAFETY: the JIT has turned the image's constructors into a kernel, so nothing runs yet.
        let object = unsafe { file.load() }.map_err(Failure::new)?;

        let exported = definitions.iter().filter(|symbol| !symbol.is_static);
        let addresses =
            exported.map(|symbol| (symbol.name.into(), object.base + symbol.offset)).collect();
        let code = Arc::new(LoadedCode { base: object.base, bytes: compiled.code });
        let mut module = Self {
            device,
            addresses,
            fortran: HostLibrary::of(load),
            kernels: HashMap::new(),
            imports: compiled.imports,
            indirect_calls: Vec::new(),
            lifetime: Lifetime::default(),
            _loaded: (object, file),
        };

        let bind: usize = module
            .address_of(BIND.to_bytes())
            .ok_or_else(|| Failure::new("the JIT is of another release"))?;
        // SAFETY: the JIT makes the function with this signature.
        let bind = unsafe { std::mem::transmute::<usize, Bind>(bind) };
        let mut bitcode: Option<Arc<Bitcode>> = None;
        for offramp_jit::CompiledKernel { name, parameter_sizes } in compiled.kernels {
            let Some(entry) = module.address_of(format!("{ENTRY_PREFIX}{name}").as_bytes()) else {
                continue;
            };
            let environment =
                module.address_of(format!("{name}{KERNEL_ENVIRONMENT_SUFFIX}").as_bytes());
            // SAFETY: the compiler makes each environment with at least this size.
            let environment = environment.map(|at| unsafe {
                offramp_gpu::kernel_environment(&*ptr::with_exposed_provenance(at))
            });
            let environment = environment.or_else(|| {
                let at = module.address_of(format!("{name}{EXECUTION_MODE_SUFFIX}").as_bytes())?;
                // SAFETY: the compiler makes that global a byte.
                offramp_gpu::environment_of_mode(unsafe { *ptr::with_exposed_provenance(at) })
            });
            // SAFETY: the JIT makes each entry point with this signature.
            let entry = unsafe { std::mem::transmute::<usize, ThreadEntry>(entry) };
            let thread_loop = module.address_of(format!("{LOOP_PREFIX}{name}").as_bytes());
            // SAFETY: the JIT gives the variable this type.
            let thread_loop = thread_loop.map(|at| unsafe { *ptr::with_exposed_provenance(at) });
            let keep = || Arc::clone(bitcode.get_or_insert_with(|| Bitcode::of(jit, load).into()));
            let limits = HardwareLimits {
                shared_room: module.address_of(format!("{SHARED_ROOM_PREFIX}{name}").as_bytes()),
                stack: module.address_of(STACK_RECORD.to_bytes()),
                bitcode: environment.is_none().then(keep),
                registers: OnceLock::new(),
            };
            let kernel = SimKernel {
                limits,
                symbol: name.clone(),
                entry,
                bind,
                thread_loop,
                parameter_sizes,
                warp_size: compiled.warp_size,
                environment,
                code: Arc::clone(&code),
                indirect_calls: [0; 2],
            };
            module.kernels.insert(name.into_bytes().into(), kernel);
        }

        module.fill_environments(load);
        Ok(module)
    }

    fn fill_environments(&mut self, load: &Load<'_>) {
        let Ok(calls) = modules::indirect_calls::<Infallible>(load, |name| {
            // SAFETY: an indirect entry's symbol holds a pointer.
            let read = |at: usize| unsafe { ptr::with_exposed_provenance::<usize>(at).read() };
            Ok(self.address_of(name.to_bytes()).map(read))
        });
        self.indirect_calls = calls;
        let table: Span = [self.indirect_calls.as_ptr().addr(), size_of_val(&*self.indirect_calls)];
        self.kernels.values_mut().for_each(|kernel| kernel.indirect_calls = table);

        let environment = DeviceEnvironment {
            indirect_table: self.indirect_calls.as_ptr().expose_provenance() as u64,
            indirect_count: self.indirect_calls.len() as u64,
            ..self.device.environment()
        };
        // SAFETY: each of these globals has the type that is written to it.
        unsafe {
            self.write::<Hook>(HOOK, 0, context::hook);
            self.write(DEVICE_ENVIRONMENT, 0, environment);
            self.write(SERVICES, 0, self.device.services());
            self.write(LIBRARY_ENVIRONMENT, 0, self.device.library(self.fortran.as_ref()));
        }
    }

    /// # Safety
    /// If the image has the global `name`, it must be an array of more than `index` of `T`.
    unsafe fn write<T>(&self, name: &CStr, index: usize, value: T) {
        if let Some(address) = self.address_of(name.to_bytes()) {
            // SAFETY: the caller's promise.
            unsafe { ptr::with_exposed_provenance_mut::<T>(address).add(index).write(value) };
        }
    }

    pub(crate) fn address_of(&self, name: &[u8]) -> Option<usize> {
        self.addresses.get(name).copied()
    }

    pub(crate) fn kernel(&self, name: &CStr) -> Option<&SimKernel> {
        self.kernels.get(name.to_bytes())
    }

    /// Binds the imported variables and runs the constructors, once.
    ///
    /// # Safety
    /// The image's code runs.
    pub(crate) unsafe fn link(&self, providers: &[&Self]) -> Result<(), Failure> {
        self.lifetime.construct(|| {
            let find = |from: &Self, name: &str| Ok(from.address_of(name.as_bytes()));
            let addresses = modules::imported_addresses(&self.imports, providers, find)?;
            for (index, address) in addresses.into_iter().enumerate() {
                // SAFETY: the table has a word for each import.
                unsafe { self.write(IMPORT_TABLE, index, address) };
            }
            // SAFETY: the caller's promise.
            unsafe { self.run_alone(CONSTRUCTOR) }
        })
    }

    /// # Safety
    /// The image's code runs.
    pub(crate) unsafe fn destruct(&self) {
        // SAFETY: the caller's promise.
        self.lifetime.destruct(|| unsafe { self.run_alone(DESTRUCTOR) });
    }

    /// # Safety
    /// The image's kernel `name`, if it has one, runs with no parameters.
    unsafe fn run_alone(&self, name: &CStr) -> Result<(), Failure> {
        let launch = Launch { parameters: [][..].into(), shape: Shape::single(Convention::Words) };
        // SAFETY: the caller's promise.
        self.kernel(name).map_or(Ok(()), |kernel| unsafe { self.device.launch(kernel, &launch) })
    }
}
