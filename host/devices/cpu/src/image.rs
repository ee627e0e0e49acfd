//! Loading a private copy of an image for one device, from a file that exists only in memory.
//!
//! The system's loader does the work, so that debuggers, unwinding and thread-locals all function.
//! Threads that race to load an image open the same file: the loader then runs its constructors
//! once, and no thread waits for another outside the loader lock.

use std::ffi::CStr;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, Weak};

use hashbrown::HashMap;
use offramp_core::image::elf::Elf;
use offramp_device_protocol::native::{ENTRY_PREFIX, Entry};
use offramp_plugin::Failure;
use offramp_plugin::table::{Binding, Load, SymbolKind};
use offramp_system::loader::{MemoryFile, SharedObject};
use offramp_system::memory;

use crate::indirect::{self, IndirectTarget};
use crate::run::{CpuKernel, FunctionKernel, ImageNeeds};
use crate::units::{self, FortranFlush};
use crate::{grid, libomp, rewrite, shared};

/// The file that holds an image as rewritten for one device.
pub(crate) struct ImageCopy {
    key: (usize, u64),
    file: MemoryFile,
}

impl ImageCopy {
    /// The copy for `key`, made from `bytes` unless another thread has made one.
    fn shared(key: (usize, u64), bytes: &[u8]) -> Result<Arc<Self>, Failure> {
        let file = MemoryFile::new(&format!("offramp-image-on-cpu{}", key.0), bytes)
            .map_err(Failure::new)?;
        let made = Arc::new(Self { key, file });
        let mut shared = shared::lock();
        let slot = shared.copies.entry(key).or_default();
        let chosen = slot.upgrade().unwrap_or_else(|| Arc::clone(&made));
        *slot = Arc::downgrade(&chosen);
        drop(shared);
        Ok(chosen)
    }
}

impl Drop for ImageCopy {
    fn drop(&mut self) {
        let mut shared = shared::lock();
        if shared.copies.get(&self.key).map(Weak::strong_count) == Some(0) {
            shared.copies.remove(&self.key);
        }
    }
}

/// One reference to a loaded private copy.
pub(crate) struct LoadedImage {
    object: SharedObject,
    needs: ImageNeeds,
    /// The runtime keeps these bytes alive until the image is unloaded.
    original: NonNull<[u8]>,
    /// Keyed by names inside `original`.
    offsets: HashMap<&'static [u8], usize>,
    kernels: HashMap<&'static [u8], CpuKernel>,
    /// Every function as a kernel, once one that the library does not list has been asked for.
    unlisted: OnceLock<HashMap<&'static [u8], CpuKernel>>,
    indirect_targets: Vec<(usize, IndirectTarget)>,
    copy: Arc<ImageCopy>,
}

impl LoadedImage {
    /// # Safety
    /// The image's constructors run, and its bytes must outlive the result.
    pub(crate) unsafe fn load(device: usize, load: &Load<'_>) -> Result<Self, Failure> {
        let original = NonNull::from(load.image.bytes.get());
        // SAFETY: the caller keeps the bytes alive for as long as `self`, which lends no name out.
        let bytes: &'static [u8] = unsafe { original.as_ref() };
        let elf = Elf::parse(bytes).map_err(Failure::new)?;
        let definitions = elf.definitions().map_err(Failure::new)?;

        let host_units = units::of_host(&definitions, load);
        let shared_units = host_units.iter().flatten();
        let shared_units = shared_units
            .map(|(name, address)| Binding { name: name.as_c_str().into(), address: *address });
        let rewritten =
            rewrite::rewrite(bytes, device, load.bindings.get(), &shared_units.collect::<Vec<_>>())
                .map_err(Failure::new)?;

        // SAFETY: the image is about to load this library anyway.
        let libomp = rewritten.libomp.as_deref().and_then(|soname| unsafe { libomp::open(soname) });
        if let Some(libomp) = libomp {
            rewritten.fallbacks.iter().for_each(|(name, fallback)| fallback.link(libomp, name));
        }
        let copy = ImageCopy::shared((device, load.library), &rewritten.bytes)?;
        // SAFETY: the caller vouches for the image's constructors.
        let object = unsafe { copy.file.load() }.map_err(Failure::new)?;

        let mut offsets: HashMap<&'static [u8], usize> = HashMap::new();
        for symbol in definitions {
            offsets.entry(symbol.name).or_insert(symbol.offset);
        }
        let find = |name: &[u8]| offsets.get(name).map(|offset| object.base + offset);
        let flush: Option<FortranFlush> =
            host_units.is_none().then(|| FortranFlush::of(find)).flatten();

        let mut needs: ImageNeeds = rewritten.needs;
        (needs.libomp, needs.device, needs.flush) = (libomp, device, flush);
        needs.census().inspect(|count| _ = count.fetch_add(1, Ordering::Relaxed));
        let mut image = Self {
            needs,
            object,
            original,
            offsets,
            kernels: HashMap::new(),
            unlisted: OnceLock::new(),
            indirect_targets: Vec::new(),
            copy,
        };
        image.index_entries(load, needs);
        Ok(image)
    }

    fn index_entries(&mut self, load: &Load<'_>, needs: ImageNeeds) {
        for entry in load.entries.get() {
            let found = self.offsets.get_key_value(entry.name.get().to_bytes());
            let Some((&name, &offset)) = found else { continue };
            let address = self.object.base + offset;
            match entry.kind {
                SymbolKind::Kernel => {
                    self.kernels.insert(name, CpuKernel::Once(FunctionKernel::new(address, needs)));
                }
                SymbolKind::Indirect => {
                    // SAFETY: an indirect entry's symbol holds a pointer.
                    let device = unsafe { ptr::with_exposed_provenance::<usize>(address).read() };
                    self.indirect_targets
                        .push((entry.host, IndirectTarget { size: entry.size, device }));
                }
                SymbolKind::Variable => {}
            }
        }

        if !self.indirect_targets.is_empty() {
            let device = self.copy.key.0;
            let targets = self.indirect_targets.iter().map(|&(host, to)| ((device, host), to));
            let mut shared = shared::lock();
            shared.indirect_targets.extend(targets);
            indirect::publish(&shared, device);
        }
    }

    pub(crate) fn address_of(&self, name: &CStr) -> Option<usize> {
        self.offsets.get(name.to_bytes()).map(|offset| self.object.base + offset)
    }

    pub(crate) fn kernel(&self, name: &CStr) -> Option<&CpuKernel> {
        let unlisted = || self.unlisted.get_or_init(|| self.functions()).get(name.to_bytes());
        self.kernels.get(name.to_bytes()).or_else(unlisted)
    }

    fn functions(&self) -> HashMap<&'static [u8], CpuKernel> {
        // SAFETY: the runtime keeps the bytes alive until the image is unloaded.
        let elf = Elf::parse(unsafe { self.original.as_ref() });
        let mut kernels: HashMap<&'static [u8], CpuKernel> = HashMap::new();
        let definitions = elf.and_then(|elf| elf.definitions()).unwrap_or_default();
        for symbol in definitions.into_iter().filter(|symbol| symbol.is_function) {
            let entry = self.object.base + symbol.offset;
            if let Some(name) = symbol.name.strip_prefix(ENTRY_PREFIX.as_bytes()) {
                // SAFETY: a function with this prefix has this signature.
                let entry = unsafe { std::mem::transmute::<usize, Entry>(entry) };
                kernels
                    .insert(name, CpuKernel::Blocks(grid::BlockKernel { entry, rust_name: None }));
            } else {
                let function = CpuKernel::Once(FunctionKernel::new(entry, ImageNeeds::default()));
                kernels.entry(symbol.name).or_insert(function);
            }
        }
        kernels
    }

    /// Points an import at its provider, for images that import from each other.
    ///
    /// # Safety
    /// The address must be that of the function or variable that the image expects.
    pub(crate) unsafe fn bind(&self, binding: &Binding<'_>) -> Result<(), Failure> {
        // SAFETY: the runtime keeps the bytes alive until the image is unloaded.
        let original = unsafe { self.original.as_ref() };
        let slots = rewrite::slots(original, binding.name.get()).map_err(Failure::new)?;

        // Threads that race to load the image would undo each other's change of protection.
        let _serial = shared::lock();
        for slot in slots {
            let word = ptr::with_exposed_provenance_mut::<usize>(self.object.base + slot.offset);
            // SAFETY: the loader wrote this same word, and its page is writable when this is called.
            let write =
                || unsafe { word.write_unaligned(binding.address.wrapping_add(slot.addend)) };
            if slot.is_protected {
                // SAFETY: the page holds this image's data, and the lock keeps other threads away.
                unsafe { memory::with_writable_page(word.addr(), write) }.map_err(Failure::new)?;
            } else {
                write();
            }
        }
        Ok(())
    }
}

impl Drop for LoadedImage {
    fn drop(&mut self) {
        self.needs.census().inspect(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
        if Arc::strong_count(&self.copy) == 1 && !self.indirect_targets.is_empty() {
            let mut shared = shared::lock();
            for &(host, target) in &self.indirect_targets {
                // A newer library may have taken over the host's address.
                if shared.indirect_targets.get(&(self.copy.key.0, host)) == Some(&target) {
                    shared.indirect_targets.remove(&(self.copy.key.0, host));
                }
            }
            indirect::publish(&shared, self.copy.key.0);
        }
    }
}
