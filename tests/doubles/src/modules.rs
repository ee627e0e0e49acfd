//! Modules. The real code says which kernels and variables there are, and its twin runs them.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use libloading::os::unix::Library;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use offramp_core::image::gpu::{
    CodeContents, CodeKind, code_object, fatbinary, fit, max_block_threads,
};
use offramp_jit::{CONSTRUCTOR, Compilation, DESTRUCTOR, Jit, Target};
use offramp_plugin::table::{
    Convention, FORMAT_BITCODE, Image, Launch, Load, Queue, Shape, SymbolKind, Table,
};
use offramp_plugin::{Driver, Failure};

use crate::memory::{self, FakeMemory};
use crate::state::{
    CallResult, DoubleState, INVALID_PTX, NO_BINARY_FOR_GPU, NOT_FOUND, begin, broken, is_set,
    require, setting,
};

/// The kernels that the vendors' code generators make, with the twin's own for each.
const LIST_KERNELS: [(&str, &CStr); 4] = [
    ("nvptx$device$init", CONSTRUCTOR),
    ("amdgcn.device.init", CONSTRUCTOR),
    ("nvptx$device$fini", DESTRUCTOR),
    ("amdgcn.device.fini", DESTRUCTOR),
];

fn simulator_file() -> PathBuf {
    setting("DOUBLE_SIMULATOR").unwrap_or_else(|| broken("DOUBLE_SIMULATOR is set"))
}

fn expect<T>(result: Result<T, impl std::fmt::Display>) -> T {
    result.unwrap_or_else(|why| broken(why))
}

fn with_own_llvm<T>(start: impl FnOnce() -> T) -> T {
    const VARIABLE: &str = "OFFRAMP_LLVM";
    let Some(theirs) = std::env::var_os(VARIABLE).filter(|_| is_set("DOUBLE_OWN_LLVM")) else {
        return start();
    };
    // SAFETY: only programs with one thread are run with this setting.
    unsafe {
        std::env::remove_var(VARIABLE);
        let started: T = start();
        std::env::set_var(VARIABLE, theirs);
        started
    }
}

/// This calls the loader, so no lock is held.
fn simulator() -> &'static Driver {
    static SIMULATOR: OnceLock<Driver> = OnceLock::new();
    if let Some(driver) = SIMULATOR.get() {
        return driver;
    }
    // SAFETY: the file is the project's plugin, and stays loaded.
    let driver = unsafe {
        let library = expect(Library::new(simulator_file()));
        let table = expect(library.get::<extern "C" fn() -> *const Table>(b"offramp_plugin_sim"))();
        library.into_raw();
        expect(Driver::new(table))
    };
    (0..with_own_llvm(|| expect(driver.start()))).for_each(|device| expect(driver.open(device)));
    SIMULATOR.get_or_init(|| driver)
}

pub struct FakeModule {
    pub device: usize,
    contents: CodeContents,
    twin: Option<usize>,
    _bitcode: Vec<Vec<u8>>,
    variables: BTreeMap<String, usize>,
    /// The storage of the variables that the twin lacks.
    stand_ins: Vec<usize>,
}

pub struct FakeFunction {
    pub module: usize,
    pub name: String,
    pub parameter_sizes: Vec<usize>,
    pub allowed_shared_bytes: u32,
    pub max_threads: u32,
    /// Whether the driver cannot tell how much stack it needs.
    pub is_stack_unbounded: bool,
}

/// A driver is given no length, so it trusts the code's own headers.
///
/// # Safety
/// `start` must be a whole image, and PTX must end with a NUL.
unsafe fn extent<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe {
        let word = |offset: usize| start.add(offset).cast::<usize>().read_unaligned();
        let half = |offset: usize| word(offset - 6) >> 48;
        let len = match &start.cast::<[u8; 4]>().read() {
            b"\x7fELF" => (word(40) + half(58) * half(60)).max(word(32) + half(54) * half(56)),
            b"\x50\xed\x55\xba" => half(6) + word(8),
            _ => CStr::from_ptr(start.cast()).count_bytes(),
        };
        std::slice::from_raw_parts(start, len)
    }
}

/// The bitcode that `code` came from, and then its providers', as the JIT keeps them for a user.
fn twin_of(code: &[u8]) -> Vec<Vec<u8>> {
    let root: PathBuf = setting("OFFRAMP_JIT_KEEP").unwrap_or_default();
    let folder = root.join(&blake3::hash(code).to_hex()[..32]);
    (0..).map_while(|index: usize| fs::read(folder.join(format!("{index}.bc"))).ok()).collect()
}

fn read(code: &[u8], bitcode: &[Vec<u8>], arch: &str, is_hip: bool) -> CallResult<CodeContents> {
    let kind = CodeKind::of(code).unwrap_or_else(|| broken("a module is GPU code"));
    require((kind == CodeKind::CodeObject) == is_hip, "a module is for the driver's own vendor");

    if kind == CodeKind::Fatbinary {
        let members = expect(fatbinary::members(code));
        members
            .iter()
            .find(|it| fit(it.kind, &it.arch, arch).is_some())
            .ok_or(NO_BINARY_FOR_GPU)?;
        // In place of decompressing it.
        let jit = expect(Jit::new(&simulator_file().with_file_name(""), None));
        let twin = bitcode.first().unwrap_or_else(|| broken("a fat binary has a twin"));
        let ptx = expect(jit.compile(Compilation::new(twin, [], Target::Gpu(arch.into())))).code;
        return Ok(expect(CodeContents::read(&ptx)));
    }

    if kind == CodeKind::CodeObject {
        let automatic = expect(code_object::automatic_kernels(code));
        require(automatic.is_empty(), "HIP would run constructors before the image is ready");
    }
    if kind == CodeKind::Ptx && code.windows(12).any(|window| window == b".version 99.") {
        return Err(INVALID_PTX);
    }

    let contents = expect(CodeContents::read(code));
    fit(kind, &contents.arch, arch).ok_or(NO_BINARY_FOR_GPU)?;
    Ok(contents)
}

/// # Safety
/// As for [`extent`].
pub unsafe fn load(call: &str, start: *const u8) -> CallResult<usize> {
    let state = begin(call)?;
    let device = state.current()?;
    let is_hip = state.is_hip;
    let arch = state.devices[device].arch.clone();
    drop(state);

    // SAFETY: the caller's promise.
    let code = unsafe { extent(start) };
    let bitcode = twin_of(code);
    let contents = read(code, &bitcode, &arch, is_hip)?;

    let images: Vec<Image<'_>> = bitcode
        .iter()
        .map(|it| Image { bytes: it[..].into(), format: FORMAT_BITCODE, machine: 0 })
        .collect();
    let twin = images.split_first().map(|(&image, providers)| {
        let entries = [][..].into();
        let bindings = [][..].into();
        let providers = providers.into();
        // SAFETY: the module keeps the bitcode. It is never linked, so the simulator runs nothing itself.
        expect(unsafe {
            simulator().load_image(
                device as i32,
                &Load { image, library: 0, entries, bindings, providers },
            )
        })
    });

    let (variables, stand_ins) = (BTreeMap::new(), Vec::new());
    let module = FakeModule { device, contents, twin, _bitcode: bitcode, variables, stand_ins };
    crate::state::state().add_module(module, code)
}

pub fn unload(call: &str, handle: usize) -> CallResult {
    let mut state = begin(call)?;
    let module = state.module(handle)?;
    require(!state.has_queued_kernel_of(handle), "a module is not unloaded under its kernels");
    module
        .variables
        .values()
        .filter(|it| !module.stand_ins.contains(it))
        .for_each(|&it| state.memory.remove_global(it));
    module.stand_ins.iter().for_each(|&address| state.memory.free(address, false));
    state.functions.retain(|_, function| function.module != handle);
    state.modules.remove(&handle);
    let outcome = state.outcome();
    drop(state);
    // SAFETY: nothing refers to the twin now.
    module.twin.inspect(|&twin| unsafe { simulator().unload_image(module.device as i32, twin) });
    outcome
}

/// What a constructor's global holds here: its priority, above a number of its own.
fn stand_in_value(name: &str, index: usize) -> usize {
    name.rsplit('_').next().and_then(|digits| digits.parse::<usize>().ok()).unwrap_or(0) << 32
        | index
}

/// What a variable of a cubin or a code object starts as, unless that is zeros.
fn initial_bytes<'a>(code: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let file = ElfFile64::<LittleEndian>::parse(code).ok()?;
    let symbol = file.symbol_by_name(name)?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    section.data_range(symbol.address(), symbol.size()).ok()?
}

impl FakeModule {
    fn in_twin(&self, name: &CStr, kind: SymbolKind) -> Option<usize> {
        let twin = self.twin?;
        // SAFETY: the twin is loaded.
        unsafe { simulator().find_symbol(self.device as i32, twin, name, kind) }.ok()?
    }

    /// NVIDIA's kernel calls what the host has listed, so the list must be whole and in order.
    fn check_array(&self, memory: &FakeMemory, array: &str) {
        let value = |suffix: &str| memory.word(self.variables[&format!("{array}_{suffix}")]);
        let (start, end) = (value("start"), value("end"));
        memory.check_device_range(start, end.wrapping_sub(start), self.device);
        let listed: Vec<usize> =
            (start..end).step_by(size_of::<usize>()).map(|at| memory.word(at)).collect();
        let objects =
            self.variables.iter().filter(|(name, _)| name.starts_with(&format!("{array}_object_")));
        let mut expected: Vec<usize> = objects.map(|(_, &address)| memory.word(address)).collect();
        expected.sort_unstable();
        require(listed == expected, "the array has each constructor or destructor, by priority");
    }

    pub fn run(
        &self,
        memory: &FakeMemory,
        name: &str,
        values: &[Vec<u8>],
        shape: Shape,
    ) -> Result<(), Failure> {
        if let Some(list) = name.strip_prefix("nvptx$device$") {
            self.check_array(memory, &format!("__{list}_array"));
        }
        let own =
            LIST_KERNELS.iter().find(|(theirs, _)| *theirs == name).map(|&(_, own)| own.into());
        let kernel =
            self.in_twin(&own.unwrap_or_else(|| expect(CString::new(name))), SymbolKind::Kernel);
        let kernel = kernel.unwrap_or_else(|| broken(format_args!("`{name}` has a twin to run")));
        let addresses = values.iter().map(|value| value.as_ptr() as usize);
        let words: Vec<usize> = addresses.chain(values.iter().map(Vec::len)).collect();
        let launch = Launch { parameters: words[..].into(), shape };
        // SAFETY: the simulator checks the values' sizes, and the caller of the launch vouched for them.
        memory.with_all(|| unsafe {
            simulator().launch(self.device as i32, kernel, &launch, &mut Queue::default())
        })
    }
}

impl DoubleState {
    fn add_module(&mut self, mut module: FakeModule, code: &[u8]) -> CallResult<usize> {
        for (index, (name, &size)) in module.contents.variables.iter().enumerate() {
            let address = match module
                .in_twin(&expect(CString::new(&name[..])), SymbolKind::Variable)
            {
                Some(address) => {
                    self.memory.add_global(address, size, module.device);
                    address
                }
                None => {
                    let address = expect(
                        self.memory
                            .allocate(size.max(8), memory::AllocationKind::Device(module.device)),
                    );
                    let made_up = stand_in_value(name, index).to_le_bytes();
                    let real = initial_bytes(code, name).filter(|_| module.twin.is_none());
                    let bytes: &[u8] = real.unwrap_or(&made_up);
                    self.memory.copy(address, bytes.as_ptr() as usize, bytes.len());
                    module.stand_ins.push(address);
                    address
                }
            };
            module.variables.insert(name.clone(), address);
        }

        // The compiler has run the real code's constructors already if it has no kernel for them.
        let own = CONSTRUCTOR.to_string_lossy();
        let has_kernel = |name: &str| module.contents.kernels.contains_key(name);
        if ![&own, LIST_KERNELS[0].0, LIST_KERNELS[1].0].into_iter().any(has_kernel)
            && module.in_twin(CONSTRUCTOR, SymbolKind::Kernel).is_some()
        {
            expect(module.run(&self.memory, &own, &[], Shape::single(Convention::Values)));
        }

        let handle = self.new_handle();
        self.modules.insert(handle, Arc::new(module));
        Ok(handle)
    }

    pub fn module(&self, handle: usize) -> CallResult<Arc<FakeModule>> {
        let module = self.modules.get(&handle).unwrap_or_else(|| broken("a module is loaded"));
        require(module.device == self.current()?, "a module is used in its own context");
        Ok(Arc::clone(module))
    }

    pub fn global(&self, module: usize, name: &str) -> CallResult<(usize, usize)> {
        let module = self.module(module)?;
        Ok((*module.variables.get(name).ok_or(NOT_FOUND)?, module.contents.variables[name]))
    }

    pub fn find_function(&mut self, module: usize, name: &str) -> CallResult<usize> {
        let sizes = self.module(module)?.contents.kernels.get(name).cloned().ok_or(NOT_FOUND)?;
        let parameter_sizes = sizes.unwrap_or_else(|| broken("a kernel's parameters are known"));
        let allowed_shared_bytes =
            if self.is_hip { crate::devices::MAX_SHARED_BYTES } else { 48 << 10 };

        let CodeContents { registers, unbounded_stack, .. } = &self.module(module)?.contents;
        let by_registers = registers.get(name).map_or(u32::MAX, |&count| max_block_threads(count));
        let function = FakeFunction {
            module,
            name: name.into(),
            parameter_sizes,
            allowed_shared_bytes,
            max_threads: setting("DOUBLE_MAX_THREADS").unwrap_or(1024).min(by_registers),
            is_stack_unbounded: unbounded_stack.is_some(),
        };
        let handle = self.new_handle();
        self.functions.insert(handle, function);
        Ok(handle)
    }

    pub fn function(&mut self, handle: usize) -> CallResult<&mut FakeFunction> {
        let function = self.functions.get(&handle).unwrap_or_else(|| broken("a function is live"));
        self.module(function.module)?;
        self.functions.get_mut(&handle).ok_or(NOT_FOUND)
    }
}
