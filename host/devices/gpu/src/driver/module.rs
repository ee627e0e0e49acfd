//! An image that is loaded on one GPU: its records, its imports, and its constructors.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Arc;

use offramp_core::image::gpu::CodeContents;
use offramp_device_protocol::{
    DEVICE_ENVIRONMENT, DeviceEnvironment, EXECUTION_MODE_SUFFIX, KERNEL_ENVIRONMENT_SUFFIX,
    KernelEnvironment, LIBRARY_ENVIRONMENT, SERVICES,
};
use offramp_jit::{CONSTRUCTOR, DESTRUCTOR, IMPORT_TABLE, ImportedVariable};
use offramp_plugin::Failure;
use offramp_plugin::table::{Convention, Launch, Load, MemoryKind, Shape, SymbolKind};
use offramp_system::sync::Mutex;

use super::gpu::{Current, Gpu, GpuAllocation};
use super::images::Prepared;
use super::kernel::GpuKernel;
use super::{DriverApi, DriverResult};
use crate::fortran::HostLibrary;
use crate::modules::{self, Lifetime};

/// Where the device runtime of LLVM 21 and earlier finds the memory for `malloc` on AMD.
const LLVMS_HEAP: &CStr = c"__omp_rtl_device_memory_pool";

/// The globals through which LLVM's C library for GPUs calls the host. From LLVM 20 on, code that is not
/// optimised has one whether or not it makes any call.
const RPC_CLIENTS: [&str; 2] = ["__llvm_rpc_client", "__llvm_libc_rpc_client"];

/// The kernels that run an image's constructors, or its destructors, as each compiler names them.
struct LifetimeKernels {
    of_the_jit: &'static CStr,
    of_amd: &'static CStr,
    of_nvidia: &'static CStr,
    /// NVIDIA's linker makes no array of the functions, so the host must, from globals with this prefix.
    array: &'static str,
}

const CONSTRUCTORS: LifetimeKernels = LifetimeKernels {
    of_the_jit: CONSTRUCTOR,
    of_amd: c"amdgcn.device.init",
    of_nvidia: c"nvptx$device$init",
    array: "__init_array",
};

const DESTRUCTORS: LifetimeKernels = LifetimeKernels {
    of_the_jit: DESTRUCTOR,
    of_amd: c"amdgcn.device.fini",
    of_nvidia: c"nvptx$device$fini",
    array: "__fini_array",
};

pub(super) struct GpuModule {
    gpu: &'static Gpu,
    handle: usize,
    /// A driver may load a kernel from these bytes as late as its first use.
    _code: Vec<u8>,
    contents: Option<CodeContents>,
    imports: Vec<ImportedVariable>,
    entries: HashMap<CString, (SymbolKind, Option<usize>)>,
    kernels: Mutex<HashMap<CString, Arc<GpuKernel>>>,
    /// What the image's records point at.
    blocks: Vec<GpuAllocation>,
    fortran: Option<HostLibrary>,
    lifetime: Lifetime,
}

impl Drop for GpuModule {
    fn drop(&mut self) {
        // SAFETY: the module is this value's own. A driver that cannot unload it has lost its context.
        let _ = self
            .gpu
            .enter_to_finish()
            .and_then(|current| unsafe { current.api.unload_module(self.handle) });
    }
}

fn c_name(name: impl Into<Vec<u8>>) -> CString {
    CString::new(name).unwrap_or_default()
}

fn unless_missing<T>(answer: DriverResult<T>) -> DriverResult<Option<T>> {
    answer
        .map(Some)
        .or_else(|why| if why.code == DriverApi::NOT_FOUND { Ok(None) } else { Err(why) })
}

/// Such an image's `malloc` is not Offramp's.
fn has_llvms_runtime(contents: &CodeContents) -> bool {
    let has = |name: &CStr| contents.variables.contains_key(&*name.to_string_lossy());
    has(DEVICE_ENVIRONMENT) && !has(SERVICES)
}

/// Readies the GPU for what the image's kernels may do.
fn make_room(current: &Current, contents: &CodeContents) -> DriverResult {
    if has_llvms_runtime(contents) {
        current.size_drivers_heap();
    }
    if RPC_CLIENTS.iter().any(|&name| contents.variables.contains_key(name)) {
        current.gpu.note_rpc_client();
    }
    contents.unbounded_stack.map_or(Ok(()), |bytes| current.raise_stack(bytes))
}

fn load_code(current: &Current, code: &[u8]) -> Result<usize, Failure> {
    let (mut handle, mut log) = (0, [0u8; 320]);
    let mut options = current.gpu.driver.traits.log_options;
    let mut values = [log.as_mut_ptr().expose_provenance(), log.len() - 1];
    let (count, options, values) = match &mut options {
        Some(options) => (options.len() as u32, options.as_mut_ptr(), values.as_mut_ptr()),
        None => (0, ptr::null_mut(), ptr::null_mut()),
    };
    // SAFETY: the code's bounds have been checked, PTX ends with a NUL, and the log is as long as stated.
    let loaded =
        unsafe { current.api.load_module(&mut handle, code.as_ptr(), count, options, values) };
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
    loaded.map(|()| handle).map_err(|refusal| match current.gpu.failure(refusal) {
        Failure::Other(why) if !log.is_empty() => {
            Failure::new(format_args!("{why}: {}", log.trim()))
        }
        failure => failure,
    })
}

impl GpuModule {
    pub(super) fn load(
        current: &Current,
        prepared: Prepared,
        load: &Load<'_>,
    ) -> Result<Self, Failure> {
        let Prepared { code, contents, imports } = prepared;
        if let Some(contents) = &contents {
            make_room(current, contents).map_err(|refusal| current.gpu.failure(refusal))?;
        }

        let mut module = Self {
            gpu: current.gpu,
            handle: load_code(current, &code)?,
            _code: code,
            contents,
            imports,
            entries: HashMap::new(),
            kernels: Mutex::default(),
            blocks: Vec::new(),
            fortran: None,
            lifetime: Lifetime::default(),
        };
        module.fill_records(current, load).map_err(|refusal| current.gpu.failure(refusal))?;

        // A driver may put off loading a kernel until it is looked up, and a failure then is the load's.
        for entry in load.entries.get() {
            let found = module.find(entry.name.get(), entry.kind)?;
            module.entries.insert(entry.name.get().into(), (entry.kind, found));
        }
        Ok(module)
    }

    /// A variable's address, or the handle that a launch takes.
    pub(super) fn find(&self, name: &CStr, kind: SymbolKind) -> Result<Option<usize>, Failure> {
        if let Some(&(_, found)) = self.entries.get(name).filter(|(listed, _)| *listed == kind) {
            return Ok(found);
        }
        let current = self.gpu.enter()?;
        Ok(match kind {
            SymbolKind::Kernel => {
                self.kernel(&current, name)?.map(|it| Arc::as_ptr(&it).expose_provenance())
            }
            SymbolKind::Variable | SymbolKind::Indirect => {
                self.variable(&current, name)?.map(|it| it.0)
            }
        })
    }

    fn fill_records(&mut self, current: &Current, load: &Load<'_>) -> DriverResult {
        let mut environment = self.gpu.environment();
        let calls = modules::indirect_calls(load, |name| self.word(current, name))?;
        if !calls.is_empty() {
            let table = current.block(size_of_val(&calls[..]), MemoryKind::Device)?;
            // SAFETY: the block is as large.
            unsafe { current.write(table.address, &calls) }?;
            (environment.indirect_table, environment.indirect_count) =
                (table.address as u64, calls.len() as u64);
            self.blocks.push(table);
        }
        self.write::<DeviceEnvironment>(current, DEVICE_ENVIRONMENT, &[environment])?;

        let has_library = self.variable(current, LIBRARY_ENVIRONMENT)?.is_some();
        if has_library {
            self.fortran = HostLibrary::of(load);
            self.write(current, LIBRARY_ENVIRONMENT, &[current.library(self.fortran.as_ref())?])?;
        }
        if self.variable(current, SERVICES)?.is_some() {
            let may_be_old = !has_library || !load.providers.get().is_empty();
            self.write(current, SERVICES, &[current.services(may_be_old)?])?;
        } else if self.gpu.arch.starts_with("gfx") && self.variable(current, LLVMS_HEAP)?.is_some()
        {
            let size = self.gpu.driver.settings.heap_bytes();
            let heap = current.block(size, MemoryKind::Device)?;
            self.write(current, LLVMS_HEAP, &[heap.address, size])?;
            self.blocks.push(heap);
        }
        Ok(())
    }

    /// The address and the size of a global.
    fn variable(&self, current: &Current, name: &CStr) -> DriverResult<Option<(usize, usize)>> {
        // HIP logs each failed look-up, and leaves an error for the program's own next check to find.
        let lacks =
            |contents: &CodeContents| !contents.variables.contains_key(&*name.to_string_lossy());
        if self.contents.as_ref().is_some_and(lacks) {
            return Ok(None);
        }
        let (mut address, mut size) = (0, 0);
        // SAFETY: the module is live.
        let found =
            unsafe { current.api.global(&mut address, &mut size, self.handle, name.as_ptr()) };
        unless_missing(found.map(|()| (address, size)))
    }

    /// The start of a global, if the image has one that is as large.
    fn read<const N: usize>(
        &self,
        current: &Current,
        name: &CStr,
    ) -> DriverResult<Option<[u8; N]>> {
        let found = self.variable(current, name)?.filter(|&(_, size)| size >= N);
        // SAFETY: the global has that many bytes.
        found.map(|(address, _)| unsafe { current.read(address) }).transpose()
    }

    fn word(&self, current: &Current, name: &CStr) -> DriverResult<Option<usize>> {
        Ok(self.read(current, name)?.map(usize::from_le_bytes))
    }

    /// Writes as much as the image's global has room for, since older runtimes have shorter records.
    /// `T` must have no padding.
    fn write<T: Copy>(&self, current: &Current, name: &CStr, values: &[T]) -> DriverResult {
        let Some((address, size)) = self.variable(current, name)? else { return Ok(()) };
        // SAFETY: the values are plain integers, and no more is written than the global holds.
        unsafe {
            let len = size.min(size_of_val(values));
            current.write(address, std::slice::from_raw_parts(values.as_ptr().cast::<u8>(), len))
        }
    }

    /// The kernel lives as long as the module.
    fn kernel(&self, current: &Current, name: &CStr) -> Result<Option<Arc<GpuKernel>>, Failure> {
        if let Some(kernel) = self.kernels.lock().get(name) {
            return Ok(Some(Arc::clone(kernel)));
        }
        let found = self.find_kernel(current, name).map_err(|refusal| self.gpu.failure(refusal))?;
        Ok(found.map(|kernel| {
            Arc::clone(self.kernels.lock().entry(name.into()).or_insert(kernel.into()))
        }))
    }

    fn find_kernel(&self, current: &Current, name: &CStr) -> DriverResult<Option<GpuKernel>> {
        let text = name.to_string_lossy();
        let sizes = match self.contents.as_ref().map(|contents| contents.kernels.get(&*text)) {
            Some(None) => return Ok(None),
            listed => listed.flatten().cloned().flatten(),
        };
        let mut function: usize = 0;
        // SAFETY: the module is live.
        let found = unsafe { current.api.function(&mut function, self.handle, name.as_ptr()) };
        if unless_missing(found)?.is_none() {
            return Ok(None);
        }
        let record = c_name(format!("{text}{KERNEL_ENVIRONMENT_SUFFIX}"));
        let environment = self.read::<{ size_of::<KernelEnvironment>() }>(current, &record)?;
        let environment = match environment {
            Some(bytes) => Some(crate::kernel_environment(&bytes)),
            None => {
                let mode = self.read(current, &c_name(format!("{text}{EXECUTION_MODE_SUFFIX}")))?;
                mode.and_then(|[mode]| crate::environment_of_mode(mode))
            }
        };
        // SAFETY: the driver has just given the function.
        unsafe { GpuKernel::new(current, function, sizes, environment) }.map(Some)
    }

    /// Binds the imported variables and runs the constructors, once.
    ///
    /// # Safety
    /// The image's code runs.
    pub(super) unsafe fn link(&self, providers: &[&Self]) -> Result<(), Failure> {
        self.lifetime.construct(|| {
            let current = self.gpu.enter()?;
            let addresses = modules::imported_addresses(&self.imports, providers, |from, name| {
                Ok(from.variable(&current, &c_name(name))?.map(|(address, _)| address))
            })?;
            if !addresses.is_empty() {
                self.write(&current, IMPORT_TABLE, &addresses)?;
            }
            // SAFETY: the caller's promise.
            unsafe { self.run(&current, &CONSTRUCTORS) }
        })
    }

    /// Runs the destructors, once, if the constructors have run.
    ///
    /// # Safety
    /// The image's code runs.
    pub(super) unsafe fn destruct(&self) {
        let names = [DESTRUCTORS.of_the_jit, DESTRUCTORS.of_amd, DESTRUCTORS.of_nvidia];
        let has_none = |contents: &CodeContents| {
            !names.iter().any(|name| contents.kernels.contains_key(&*name.to_string_lossy()))
        };
        if self.contents.as_ref().is_some_and(has_none) {
            return;
        }
        self.lifetime.destruct(|| match self.gpu.enter() {
            // Compressed code may well have had none to run.
            Err(refusal) if refusal.code == DriverApi::SHUT_DOWN && self.contents.is_none() => {
                Ok(())
            }
            Err(refusal) => Err(refusal.into()),
            // SAFETY: the caller's promise.
            Ok(current) => unsafe { self.run(&current, &DESTRUCTORS) },
        });
    }

    /// # Safety
    /// The image's code runs.
    unsafe fn run(&self, current: &Current, list: &LifetimeKernels) -> Result<(), Failure> {
        for name in [list.of_the_jit, list.of_amd, list.of_nvidia] {
            let Some(kernel) = self.kernel(current, name)? else { continue };
            let _array =
                if name == list.of_nvidia { Some(self.make_array(current, list)?) } else { None };
            let launch =
                Launch { parameters: [][..].into(), shape: Shape::single(Convention::Words) };
            let mut stream = current.take_stream()?;
            // SAFETY: the caller's promise, and these kernels take no parameters.
            let started = unsafe { kernel.launch(current, &launch, &mut stream) };
            started.and(current.finish(stream))?;
        }
        Ok(())
    }

    /// Each function's global ends with its priority. Equals keep the order that the image has them in.
    fn make_array(
        &self,
        current: &Current,
        LifetimeKernels { array, .. }: &LifetimeKernels,
    ) -> Result<GpuAllocation, Failure> {
        let contents = self.contents.as_ref().ok_or_else(|| {
            Failure::new("its constructors cannot be listed, since its fat binary is compressed")
        })?;

        let prefix = format!("{array}_object_");
        let mut objects: Vec<(u64, usize, usize)> = Vec::new();
        for name in contents.variables.keys().filter(|name| name.starts_with(&prefix)) {
            let priority = name.rsplit('_').next().and_then(|digits| digits.parse().ok());
            let name = c_name(name.as_str());
            if let Some(((address, _), function)) =
                self.variable(current, &name)?.zip(self.word(current, &name)?)
            {
                objects.push((priority.unwrap_or(u64::MAX), address, function));
            }
        }
        objects.sort_unstable();

        let functions: Vec<usize> = objects.iter().map(|&(.., function)| function).collect();
        let block = current.block(size_of_val(&functions[..]), MemoryKind::Device)?;
        // SAFETY: the block is as large.
        unsafe { current.write(block.address, &functions) }?;
        self.write(current, &c_name(format!("{array}_start")), &[block.address])?;
        self.write(current, &c_name(format!("{array}_end")), &[block.address + block.size])?;
        Ok(block)
    }
}
