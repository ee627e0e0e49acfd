//! Loading a private copy of an image for one device, from a file that exists only in memory.
//!
//! The system's loader does the work, so that debuggers, unwinding and thread-locals all function.
//! Threads that race to load an image open the same file: the loader then runs its constructors
//! once, and no thread waits for another outside the loader lock.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::sync::{Arc, OnceLock, Weak};

use hashbrown::HashMap;
use offramp_core::image::elf::Elf;
use offramp_device_protocol::native::{ENTRY_PREFIX, Entry};
use offramp_plugin::Failure;
use offramp_plugin::table::{Binding, Load, SymbolKind};
use offramp_system::loader::{MemoryFile, SharedObject};
use rustix::mm::{MprotectFlags, mprotect};

use crate::indirect::Target;
use crate::run::{Function, Kernel, Needs};
use crate::units::{self, Flush};
use crate::{grid, libomp, rewrite, shared};

const PAGE: usize = 4096;

/// The file that holds an image as rewritten for one device.
pub(crate) struct PrivateCopy {
    key: (usize, u64),
    file: MemoryFile,
}

impl PrivateCopy {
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

impl Drop for PrivateCopy {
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
    /// The runtime keeps these bytes alive until the image is unloaded.
    original: NonNull<[u8]>,
    /// Keyed by names inside `original`.
    offsets: HashMap<&'static [u8], usize>,
    kernels: HashMap<&'static [u8], Kernel>,
    /// Every function as a kernel, once one that the library does not list has been asked for.
    unlisted: OnceLock<HashMap<&'static [u8], Kernel>>,
    indirect_targets: Vec<(usize, Target)>,
    copy: Arc<PrivateCopy>,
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
        let libomp = rewritten.libomp.as_deref().and_then(libomp::open);
        let needs = Needs { libomp, device, ..rewritten.needs };
        let mut offsets: HashMap<&'static [u8], usize> = HashMap::new();
        for symbol in definitions {
            offsets.entry(symbol.name).or_insert(symbol.offset);
        }
        let copy = PrivateCopy::shared((device, load.library), &rewritten.bytes)?;
        // SAFETY: the caller vouches for the image's constructors.
        let object = unsafe { copy.file.load() }.map_err(Failure::new)?;
        let find = |name: &[u8]| offsets.get(name).map(|offset| object.base + offset);
        let needs =
            Needs { flush: host_units.is_none().then(|| Flush::of(find)).flatten(), ..needs };
        let (kernels, indirect_targets) = (HashMap::new(), Vec::new());
        let mut image = Self {
            object,
            original,
            offsets,
            kernels,
            unlisted: OnceLock::new(),
            indirect_targets,
            copy,
        };
        image.index_entries(load, needs);
        Ok(image)
    }

    fn index_entries(&mut self, load: &Load<'_>, needs: Needs) {
        for entry in load.entries.get() {
            let found = self.offsets.get_key_value(entry.name.get().to_bytes());
            let Some((&name, &offset)) = found else { continue };
            let address = self.object.base + offset;
            match entry.kind {
                SymbolKind::Kernel => {
                    self.kernels.insert(name, Kernel::Function(Function { entry: address, needs }));
                }
                SymbolKind::Indirect => {
                    // SAFETY: an indirect entry's symbol holds a pointer.
                    let device = unsafe { ptr::with_exposed_provenance::<usize>(address).read() };
                    self.indirect_targets.push((entry.host, Target { size: entry.size, device }));
                }
                SymbolKind::Variable => {}
            }
        }
        if !self.indirect_targets.is_empty() {
            let device = self.copy.key.0;
            let targets = self.indirect_targets.iter().map(|&(host, to)| ((device, host), to));
            shared::lock().indirect_targets.extend(targets);
        }
    }

    pub(crate) fn address_of(&self, name: &CStr) -> Option<usize> {
        self.offsets.get(name.to_bytes()).map(|offset| self.object.base + offset)
    }

    pub(crate) fn kernel(&self, name: &CStr) -> Option<&Kernel> {
        let unlisted = || self.unlisted.get_or_init(|| self.functions()).get(name.to_bytes());
        self.kernels.get(name.to_bytes()).or_else(unlisted)
    }

    fn functions(&self) -> HashMap<&'static [u8], Kernel> {
        // SAFETY: the runtime keeps the bytes alive until the image is unloaded.
        let elf = Elf::parse(unsafe { self.original.as_ref() });
        let mut kernels: HashMap<&'static [u8], Kernel> = HashMap::new();
        let definitions = elf.and_then(|elf| elf.definitions()).unwrap_or_default();
        for symbol in definitions.into_iter().filter(|symbol| symbol.is_function) {
            let entry = self.object.base + symbol.offset;
            if let Some(name) = symbol.name.strip_prefix(ENTRY_PREFIX.as_bytes()) {
                // SAFETY: a function with this prefix has this signature.
                let entry = unsafe { std::mem::transmute::<usize, Entry>(entry) };
                kernels.insert(name, Kernel::Blocks(grid::Kernel { entry, unwinds: false }));
            } else {
                let function = Kernel::Function(Function { entry, needs: Needs::default() });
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
        let slots =
            rewrite::slots(original, binding.name.get(), PAGE as u64).map_err(Failure::new)?;
        // Threads that race to load the image would undo each other's change of protection.
        let _serial = shared::lock();
        for slot in slots {
            let word = ptr::with_exposed_provenance_mut::<usize>(self.object.base + slot.offset);
            let page = word.map_addr(|address| address - address % PAGE).cast::<c_void>();
            let protect = |flags: MprotectFlags| match slot.is_protected {
                // SAFETY: the page belongs to this image, and stays readable.
                true => unsafe { mprotect(page, PAGE, flags) }.map_err(Failure::new),
                false => Ok(()),
            };
            protect(MprotectFlags::READ | MprotectFlags::WRITE)?;
            // SAFETY: the loader wrote this same word, and the page is writable again.
            unsafe { word.write_unaligned(binding.address.wrapping_add(slot.addend)) };
            protect(MprotectFlags::READ)?;
        }
        Ok(())
    }
}

impl Drop for LoadedImage {
    fn drop(&mut self) {
        if Arc::strong_count(&self.copy) == 1 {
            let mut shared = shared::lock();
            for &(host, target) in &self.indirect_targets {
                // A newer library may have taken over the host's address.
                if shared.indirect_targets.get(&(self.copy.key.0, host)) == Some(&target) {
                    shared.indirect_targets.remove(&(self.copy.key.0, host));
                }
            }
        }
    }
}
