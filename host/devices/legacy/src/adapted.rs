//! One library that the user named: starting it, and loading images through it.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, slice, thread};

use object::elf;
use offramp_plugin::Failure;
use offramp_plugin::table::Load;
use offramp_system::arch;
use offramp_system::loader::{Resolve, Scope};
use offramp_system::sync::{Mutex, MutexGuard};

use crate::abi::{InterfaceVersion, LegacyEntry, LegacyFunctions, LegacyImage, LegacyRange, check};
use crate::exit;
use crate::records::LegacyRecords;

/// The runtime carries out `requires` itself, so plugins are told that nothing is required.
const REQUIRES_NOTHING: i64 = 1;

/// How long a load of CPU code waits for another. The other may be waiting for the loader lock,
/// which this thread may hold.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_micros(200);

/// The address of each variable, and the handle of each kernel, in a loaded image.
pub(crate) type SymbolAddresses = HashMap<CString, usize>;

pub(crate) struct LegacyLibrary {
    pub(crate) path: PathBuf,
    pub(crate) functions: LegacyFunctions,
    pub(crate) device_count: i32,
    /// Whether it runs the host's own images, which it is taken to do in this process.
    pub(crate) is_cpu: bool,
    /// Legacy plugins rely on their runtime to load one image at a time. It holds whether one has
    /// been loaded.
    loading: Mutex<bool>,
}

impl LegacyLibrary {
    /// Opens and starts the library at `path`, unless it is one of `earlier`.
    pub(crate) fn start(path: &Path, earlier: &[&Self]) -> Result<Self, Failure> {
        if !path.is_absolute() {
            return Err(Failure::new("it is not an absolute path"));
        }

        // SAFETY: the user named the file as a legacy plugin, and it is never unloaded.
        let functions: LegacyFunctions = unsafe {
            LegacyFunctions::find(Scope::open(path, Resolve::Now).map_err(Failure::new)?)
        }?;
        let identity = |functions: &LegacyFunctions| functions.init_device as usize;
        if let Some(same) = earlier.iter().find(|e| identity(&e.functions) == identity(&functions))
        {
            return Err(Failure::new(format_args!("it is {} again", same.path.display())));
        }

        functions.init_plugin.map_or(Ok(()), |init| check("init_plugin", init()))?;
        let device_count: i32 = (functions.number_of_devices)();
        if device_count <= 0 {
            return Err(Failure::new("it has no devices"));
        }
        if let Some(init_requires) = functions.init_requires {
            init_requires(REQUIRES_NOTHING);
        }
        exit::watch();

        let loading: Mutex<bool> = Mutex::new(false);
        let adapted = Self { path: path.into(), functions, device_count, is_cpu: false, loading };
        Ok(Self { is_cpu: adapted.accepts(&empty_cpu_image().0), ..adapted })
    }

    pub(crate) fn accepts(&self, bytes: &[u8]) -> bool {
        let image = LegacyImage { bytes: LegacyRange::of(bytes), entries: LegacyRange::of(&[]) };
        // SAFETY: the plugin only reads the image.
        !exit::has_begun() && unsafe { (self.functions.is_valid_binary)(&image) } != 0
    }

    /// # Safety
    /// The device must be open, and the image's constructors are run.
    pub(crate) unsafe fn load(
        &self,
        device: i32,
        load: &Load<'_>,
    ) -> Result<SymbolAddresses, Failure> {
        let mut has_loaded: MutexGuard<'_, bool> = self.turn_to_load()?;
        let records: Arc<LegacyRecords> = LegacyRecords::new(load);
        // The interface cannot unload an image, so the plugin may read the records at any time.
        mem::forget(Arc::clone(&records));
        // SAFETY: the caller's promise.
        let symbols: Result<SymbolAddresses, Failure> =
            unsafe { self.load_records(device, &records) };
        if !mem::replace(&mut *has_loaded, true) {
            exit::watch();
        }
        symbols
    }

    fn turn_to_load(&self) -> Result<MutexGuard<'_, bool>, Failure> {
        if !self.is_cpu {
            return Ok(self.loading.lock());
        }
        let start: Instant = Instant::now();
        while start.elapsed() < PATIENCE {
            match self.loading.try_lock() {
                Some(turn) => return Ok(turn),
                None => thread::sleep(POLL),
            }
        }
        Err(Failure::new("the legacy plugin is still loading another image"))
    }

    /// # Safety
    /// As for [`LegacyLibrary::load`], and the records must never be freed.
    unsafe fn load_records(
        &self,
        device: i32,
        records: &LegacyRecords,
    ) -> Result<SymbolAddresses, Failure> {
        let symbol = |name: &CStr, address: usize| (address != 0).then(|| (name.into(), address));
        match self.functions.generation {
            InterfaceVersion::Llvm16 { load_binary } => {
                // SAFETY: the caller's promise. The plugin's table lasts until its next load.
                let table: &[LegacyEntry] = unsafe {
                    match load_binary(device, &records.image).as_ref() {
                        None => return Err(Failure::new("`__tgt_rtl_load_binary` gave no table")),
                        Some(LegacyRange { start, end }) if start >= end => &[],
                        Some(&LegacyRange { start, end }) => {
                            slice::from_raw_parts(start, end.offset_from_unsigned(start))
                        }
                    }
                };

                // The table is in the order of the entries, and need not repeat their names.
                let pairs = records.symbols().zip(table);
                Ok(pairs.filter_map(|((name, _), entry)| symbol(name, entry.address)).collect())
            }
            InterfaceVersion::Early2024 { load_binary, get_global, get_function } => {
                let mut binary: usize = 0;
                // SAFETY: the caller's promise.
                check("load_binary", unsafe { load_binary(device, &records.image, &mut binary) })?;

                let look_up = |(name, size): (&CStr, usize)| {
                    let mut address: usize = 0;
                    // SAFETY: the plugin just gave the handle, and the name is never freed.
                    let status = unsafe {
                        match size {
                            0 => get_function(binary, name.as_ptr(), &mut address),
                            _ => get_global(binary, size as u64, name.as_ptr(), &mut address),
                        }
                    };
                    symbol(name, address).filter(|_| status == 0)
                };
                Ok(records.symbols().filter_map(look_up).collect())
            }
        }
    }
}

#[repr(align(8))]
struct ElfHeader([u8; 64]);

/// A shared object for the host, with nothing in it. The interface has no other way to ask a plugin
/// what its devices are.
fn empty_cpu_image() -> ElfHeader {
    type Header = offramp_core::image::elf::Header;
    let mut image = ElfHeader([0; 64]);
    if let Ok((header, _)) = object::from_bytes_mut::<Header>(&mut image.0) {
        let endian = object::LittleEndian;
        header.e_ident.magic = elf::ELFMAG;
        header.e_ident.class = elf::ELFCLASS64;
        header.e_ident.data = elf::ELFDATA2LSB;
        header.e_ident.version = elf::EV_CURRENT;
        header.e_type.set(endian, elf::ET_DYN);
        header.e_machine.set(endian, arch::ELF_MACHINE);
        header.e_version.set(endian, elf::EV_CURRENT.into());
        header.e_ehsize.set(endian, size_of::<Header>() as u16);
    }
    image
}
