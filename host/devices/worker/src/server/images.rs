//! Loading images into the inner plugin, and finding the source of their code.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};

use offramp_core::image::elf::Elf;
use offramp_plugin::Failure;
use offramp_plugin::table::{self, Binding, SymbolKind};
use offramp_runtime::internal::Backend;
use offramp_system::loader::{Resolve, Scope, object_at};
use offramp_system::sync::Mutex;

use crate::protocol::{
    Answer, EntryMessage, ImageMessage, ImportMessage, ImportTarget, LineMessage, LoadMessage,
};

/// A device by its plugin's index, and a handle that the plugin gave for it.
type Key = (i32, usize);

/// Keeps an image from being unloaded.
pub(super) type ImageUse = Arc<LoadMessage>;

struct KeptImage {
    /// The plugin reads these bytes until the image is unloaded.
    request: ImageUse,
    /// How many images were loaded before it.
    age: usize,
    /// Where an ELF image is.
    base: Option<usize>,
}

static IMAGES: Mutex<BTreeMap<Key, KeptImage>> = Mutex::new(BTreeMap::new());
/// The image of each kernel that has been found.
static KERNELS: Mutex<BTreeMap<Key, usize>> = Mutex::new(BTreeMap::new());
static LOADS: AtomicUsize = AtomicUsize::new(0);
static STARTS_THREADS: AtomicBool = AtomicBool::new(false);
static IS_LOUD: AtomicBool = AtomicBool::new(false);
static DEVICE_COUNT: AtomicI32 = AtomicI32::new(0);

/// How many devices the host has, as far as it has said.
pub fn device_count() -> i32 {
    DEVICE_COUNT.load(Ordering::Relaxed)
}

pub(super) fn binding(import: &ImportMessage) -> Result<Binding<'_>, Failure> {
    let name = import.name.as_c_str();
    let address = match &import.provider {
        ImportTarget::Address(address) => *address,
        ImportTarget::Library(path) if path.as_os_str().is_empty() => {
            let why = "is the host program's own, and a worker process has no copy of it";
            return Err(Failure::new(format_args!("`{}` {why}", name.to_string_lossy())));
        }
        ImportTarget::Library(path) => {
            // SAFETY: the program has loaded the same library. Another machine may keep it elsewhere.
            let open = |file: &OsStr| unsafe { Scope::open(file, Resolve::Lazily) };
            let library: Scope = open(path.as_os_str())
                .or_else(|why| path.file_name().and_then(|it| open(it).ok()).ok_or(why))
                .map_err(Failure::new)?;
            library.symbol(name).map_or(0, |symbol| symbol.as_ptr().expose_provenance())
        }
    };
    Ok(Binding { name: name.into(), address })
}

/// Whether the image imports only what computes: OpenMP's runtime, the maths library, and `memcpy`.
fn is_quiet(load: &LoadMessage) -> bool {
    const LOUD: [&[u8]; 4] = [b"__kmpc_error", b"omp_display", b"omp_target", b"omp_get_wtime"];
    const QUIET: [&[u8]; 5] = [b"__kmpc_", b"omp_", b"mem", b"__cxa_finalize", b"__stack_chk_fail"];
    let is_maths = |name: &[u8]| {
        let maths: Scope = Scope::of_loaded(c"libm.so.6").unwrap_or(Scope::GLOBAL);
        let symbol = CString::new(name).ok().and_then(|name| maths.symbol(&name));
        let object = symbol.and_then(|symbol| object_at(symbol.as_ptr().addr()));
        object.is_some_and(|(path, _)| path.to_bytes().ends_with(b"/libm.so.6"))
    };

    let imports = Elf::parse(&load.image.bytes).and_then(|elf| elf.imports());
    load.imports.is_empty()
        && imports.is_ok_and(|imports| {
            imports.iter().all(|import| {
                let is_among =
                    |prefixes: &[&[u8]]| prefixes.iter().any(|it| import.name.starts_with(it));
                let is_hook = import.is_weak && import.is_system && import.name.starts_with(b"_");
                !is_among(&LOUD) && (is_among(&QUIET) || is_hook || is_maths(import.name))
            })
        })
}

/// Whether an image that has been loaded can call the system by itself.
pub(super) fn any_is_loud() -> bool {
    IS_LOUD.load(Ordering::Relaxed)
}

/// Whether an image that has been loaded has a parallel region. The simulator's threads take turns.
pub(super) fn any_starts_threads() -> bool {
    STARTS_THREADS.load(Ordering::Relaxed)
}

fn starts_threads(image: &ImageMessage) -> bool {
    const FORKS: [&[u8]; 2] = [b"__kmpc_fork_", b"__kmpc_parallel_"];
    let imports = Elf::parse(&image.bytes).and_then(|elf| elf.imports()).unwrap_or_default();
    imports.iter().any(|import| FORKS.iter().any(|fork| import.name.starts_with(fork)))
}

pub(super) fn view(image: &ImageMessage) -> table::Image<'_> {
    table::Image { bytes: image.bytes[..].into(), format: image.format, machine: image.machine }
}

/// Opens the host's copies of the system libraries whose names the image has in it.
fn open_system_libraries(load: &LoadMessage) {
    let names = Elf::parse(&load.image.bytes).ok().and_then(|elf| elf.section(".dynstr"));
    for path in &load.system_libraries {
        let file = path.file_name().unwrap_or_default().as_bytes();
        if names.unwrap_or_default().split(|&byte| byte == 0).any(|name| name == file) {
            // SAFETY: the program has loaded the same library. If it is not here, the loader
            // searches for it when the image needs it.
            let _ = unsafe { Scope::open(path, Resolve::Lazily) };
        }
    }
}

/// # Safety
/// The image's constructors run.
pub(super) unsafe fn load(
    backend: &dyn Backend,
    device: i32,
    load: LoadMessage,
) -> Result<Answer, Failure> {
    if !backend.binds() && !load.imports.is_empty() {
        return Err(Failure::new("the plugin cannot bind imports"));
    }
    let request = Arc::new(load);
    let (number, count) = request.numbering;
    DEVICE_COUNT.store(count, Ordering::Relaxed);
    backend.numbered(device, number);
    if backend.binds() {
        open_system_libraries(&request);
    }

    let entries: Vec<table::Entry<'_>> = (request.entries.iter())
        .map(|it| table::Entry {
            name: it.name.as_c_str().into(),
            host: it.host,
            size: it.size,
            kind: it.kind,
        })
        .collect();
    let bindings: Vec<Binding<'_>> =
        request.imports.iter().map(binding).collect::<Result<_, _>>()?;
    let providers: Vec<table::Image<'_>> = request.providers.iter().map(view).collect();
    let load = table::Load {
        image: view(&request.image),
        library: request.library,
        entries: entries[..].into(),
        bindings: bindings[..].into(),
        providers: providers[..].into(),
    };

    // SAFETY: the caller's promise, and the bytes are kept until the image is unloaded.
    let image = unsafe { backend.load_image(device, &load) }?;

    let is_elf = request.image.format == table::FORMAT_ELF;
    let base = request.entries.iter().filter(|_| is_elf).find_map(|entry| {
        // SAFETY: the image was just loaded.
        let address =
            unsafe { backend.find_symbol(device, image, &entry.name, SymbolKind::Variable) };
        object_at(address.ok()??).map(|(_, base)| base)
    });
    let is_quiet = is_quiet(&request);
    IS_LOUD.fetch_or(backend.binds() && !is_quiet, Ordering::Relaxed);
    STARTS_THREADS.fetch_or(starts_threads(&request.image), Ordering::Relaxed);
    let age: usize = LOADS.fetch_add(1, Ordering::Relaxed);
    IMAGES.lock().insert((device, image), KeptImage { request: Arc::clone(&request), age, base });

    // The host would otherwise ask for each.
    let address = |it: &EntryMessage| find(backend, device, image, &it.name, it.kind).ok();
    Ok(Answer::Loaded { image, is_quiet, addresses: request.entries.iter().map(address).collect() })
}

/// Fails unless the handle is that of an image on this device.
pub(super) fn use_image(device: i32, image: usize) -> Result<ImageUse, Failure> {
    let used: Option<ImageUse> = IMAGES.lock().get(&(device, image)).map(|it| it.request.clone());
    used.ok_or_else(|| Failure::new(format_args!("{image:#x} is not a loaded image")))
}

/// Fails unless [`find`] has given the handle, for an image that is still on this device.
pub(super) fn use_kernel(device: i32, kernel: usize) -> Result<ImageUse, Failure> {
    let image: Option<usize> = KERNELS.lock().get(&(device, kernel)).copied();
    use_image(
        device,
        image.ok_or_else(|| Failure::new(format_args!("{kernel:#x} is not a kernel")))?,
    )
}

/// Whether the host's code is in this process, and so may have made addresses that no one else knows of.
pub(super) fn is_any_loaded() -> bool {
    !IMAGES.lock().is_empty()
}

/// Gives 0 if the image lacks the symbol.
pub(super) fn find(
    backend: &dyn Backend,
    device: i32,
    image: usize,
    name: &CStr,
    kind: SymbolKind,
) -> Result<usize, Failure> {
    let _used: ImageUse = use_image(device, image)?;
    // SAFETY: the image stays loaded.
    let found: Option<usize> = unsafe { backend.find_symbol(device, image, name, kind) }?;
    if let (Some(kernel), SymbolKind::Kernel) = (found, kind) {
        KERNELS.lock().insert((device, kernel), image);
    }
    Ok(found.unwrap_or(0))
}

/// # Safety
/// The image's destructors run, and no other image may import from it any more.
pub(super) unsafe fn unload(
    backend: &dyn Backend,
    device: i32,
    image: usize,
) -> Result<(), Failure> {
    let mut images = IMAGES.lock();
    if images.get(&(device, image)).is_some_and(|it| Arc::strong_count(&it.request) > 1) {
        return Err(Failure::new("the image is in use"));
    }
    let Some(_bytes) = images.remove(&(device, image)) else { return Ok(()) };
    drop(images);

    KERNELS.lock().retain(|&(owner, _), &mut of| (owner, of) != (device, image));
    // SAFETY: nothing uses the image, and its bytes are still here.
    unsafe { backend.unload_image(device, image) };
    Ok(())
}

/// Unloads the newest first, and stops at one that is in use.
///
/// # Safety
/// The images' destructors run.
pub(super) unsafe fn unload_all(backend: &dyn Backend) -> Result<(), Failure> {
    let mut images: Vec<(usize, Key)> =
        IMAGES.lock().iter().map(|(key, it)| (it.age, *key)).collect();
    images.sort_unstable();
    // SAFETY: the caller's promise, and an image is loaded after those that it imports from.
    let unload_one =
        |&(_, (device, image)): &(usize, Key)| unsafe { unload(backend, device, image) };
    images.iter().rev().try_for_each(unload_one)
}

/// The line of the first of these code addresses that is in an image's source.
pub(super) fn locate(frames: &[usize]) -> Option<LineMessage> {
    let known = |address: usize| {
        let images = IMAGES.lock();
        let below =
            images.values().filter_map(|it| Some((it.base.filter(|&base| base <= address)?, it)));
        let (base, loaded) = below.max_by_key(|(base, _)| *base)?;
        let bytes = &loaded.request.image.bytes;
        (address - base < bytes.len()).then(|| (bytes.to_vec(), address - base))
    };
    // What a plugin has compiled is loaded from a file in memory.
    let compiled = |address: usize| {
        let (path, base) =
            object_at(address).filter(|(path, _)| path.to_bytes().starts_with(b"/proc/"))?;
        Some((std::fs::read(OsStr::from_bytes(path.to_bytes())).ok()?, address - base))
    };
    let frames = frames.iter().take_while(|&&address| address != 0);
    offramp_lines::locate(
        frames.filter_map(|&address| known(address).or_else(|| compiled(address))),
    )
    .map(Into::into)
}
