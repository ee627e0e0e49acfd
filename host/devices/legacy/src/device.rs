//! One device of an adapted library: its memory, copies and launches.

use std::collections::HashMap;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_plugin::Failure;
use offramp_plugin::table::{self, Convention, Description, Direction, Launch, MemoryKind, Shape};
use offramp_system::arch;
use offramp_system::sync::Mutex;
use smallvec::{SmallVec, smallvec};

use crate::abi::{InterfaceVersion, LegacyKernelArguments, LegacyQueue, check};
use crate::adapted::LegacyLibrary;

/// What the runtime demands of a block, and a legacy plugin does not promise.
const ALIGNMENT: usize = 64;

/// The size of the host buffer through which a plugin with no `data_exchange` copies.
const STAGING_SIZE: usize = 4 << 20;

/// The versions of the argument record. From the later one on, the plugin adds the environment.
const PLAIN_ARGUMENTS: u32 = 2;
const ARGUMENTS_AFTER_ENVIRONMENT: u32 = 3;

type Words = SmallVec<[usize; 32]>;

pub(crate) struct LegacyDevice {
    pub(crate) library: &'static LegacyLibrary,
    /// The library's own number for it.
    pub(crate) id: i32,
    is_open: AtomicBool,
    /// What the library allocated, by the aligned address within it.
    blocks: Mutex<HashMap<usize, usize>>,
}

fn kind_number(kind: MemoryKind) -> i32 {
    match kind {
        MemoryKind::Pinned => 1,
        MemoryKind::Managed => 2,
        // The default kind is the only one that every plugin has.
        MemoryKind::Device => 3,
    }
}

impl LegacyDevice {
    pub(crate) fn new(library: &'static LegacyLibrary, id: i32) -> Self {
        Self { library, id, is_open: AtomicBool::new(false), blocks: Mutex::default() }
    }

    pub(crate) fn describe(&self) -> Description {
        let (arch, mut flags): (&str, u32) = match self.library.is_cpu {
            true => (arch::NAME, table::SEES_HOST | table::LOADS_EARLY),
            false => ("unknown", table::ACCELERATOR),
        };
        // Only an open device may be asked.
        if self.is_open.load(Ordering::Acquire)
            && self.library.functions.use_auto_zero_copy.is_some_and(|asks| asks(self.id) != 0)
        {
            flags |= table::SEES_HOST | table::ZERO_COPY;
        }
        let file = self.library.path.file_name().unwrap_or_default().display();
        Description::new(&format!("device {} of {file}", self.id), arch, 0, flags)
    }

    pub(crate) fn open(&self) -> Result<(), Failure> {
        check("init_device", (self.library.functions.init_device)(self.id))?;
        self.is_open.store(true, Ordering::Release);
        Ok(())
    }

    pub(crate) fn allocate(&self, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        let padded: i64 =
            size.saturating_add(ALIGNMENT).try_into().map_err(|_| Failure::OutOfMemory)?;
        let block: usize =
            (self.library.functions.data_alloc)(self.id, padded, 0, kind_number(kind));
        if block == 0 {
            return Err(Failure::OutOfMemory);
        }
        let aligned: usize = block.next_multiple_of(ALIGNMENT);
        self.blocks.lock().insert(aligned, block);
        Ok(aligned)
    }

    /// # Safety
    /// The block must have this kind, and not be used again.
    pub(crate) unsafe fn release(&self, address: usize, kind: MemoryKind) -> Result<(), Failure> {
        let block: Option<usize> = self.blocks.lock().remove(&address);
        let block: usize = block.ok_or_else(|| Failure::new("it is not a block of this device"))?;
        // SAFETY: the library allocated the block, which has just left the map.
        check("data_delete", unsafe {
            (self.library.functions.data_delete)(self.id, block, kind_number(kind))
        })
    }

    /// # Safety
    /// Both addresses must have `size` bytes, on the sides that `direction` names.
    pub(crate) unsafe fn copy(
        &self,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
    ) -> Result<(), Failure> {
        let functions = &self.library.functions;
        // SAFETY: the caller's promise.
        unsafe {
            match direction {
                Direction::ToDevice => {
                    check("data_submit", (functions.data_submit)(self.id, to, from, size as i64))
                }
                Direction::ToHost => check(
                    "data_retrieve",
                    (functions.data_retrieve)(self.id, to, from, size as i64),
                ),
                Direction::OnDevice => self.copy_from(to, self, from, size),
            }
        }
    }

    /// # Safety
    /// Both addresses must have `size` bytes, each on its device.
    pub(crate) unsafe fn copy_from(
        &self,
        to: usize,
        source: &Self,
        from: usize,
        size: usize,
    ) -> Result<(), Failure> {
        let functions = &self.library.functions;
        if ptr::eq(self.library, source.library)
            && let Some(exchange) = functions.data_exchange
            && functions.is_data_exchangable.is_some_and(|can| can(source.id, self.id) != 0)
        {
            // SAFETY: the caller's promise.
            return check("data_exchange", unsafe {
                exchange(source.id, from, self.id, to, size as i64)
            });
        }

        let mut staging: Vec<u8> = vec![0; size.min(STAGING_SIZE)];
        let host: usize = staging.as_mut_ptr().expose_provenance();
        (0..size).step_by(STAGING_SIZE).try_for_each(|offset| {
            let part: usize = (size - offset).min(STAGING_SIZE);
            // SAFETY: the caller's promise; the staging buffer has `part` bytes.
            unsafe {
                source.copy(Direction::ToHost, host, from + offset, part)?;
                self.copy(Direction::ToDevice, to + offset, host, part)
            }
        })
    }

    /// Runs a kernel, and waits for it.
    ///
    /// # Safety
    /// The kernel must be loaded on this device and take the launch's parameters.
    pub(crate) unsafe fn launch(&self, kernel: usize, launch: &Launch<'_>) -> Result<(), Failure> {
        let functions = &self.library.functions;
        let is_llvm_16: bool = matches!(functions.generation, InterfaceVersion::Llvm16 { .. });

        let parameters: &[usize] = launch.parameters.get();
        let pointers: Words;
        let (version, words): (u32, Words) = match launch.shape.convention {
            Convention::Values => {
                return Err(Failure::new("a legacy plugin runs only OpenMP regions"));
            }
            Convention::EnvironmentFirst if is_llvm_16 => {
                (PLAIN_ARGUMENTS, [0].iter().chain(parameters).copied().collect())
            }
            Convention::EnvironmentFirst => (ARGUMENTS_AFTER_ENVIRONMENT, parameters.into()),
            Convention::EnvironmentLast if self.library.is_cpu => {
                pointers =
                    parameters.iter().map(|word| ptr::from_ref(word).expose_provenance()).collect();
                (PLAIN_ARGUMENTS, smallvec![pointers.as_ptr().expose_provenance()])
            }
            Convention::Words | Convention::EnvironmentLast => (PLAIN_ARGUMENTS, parameters.into()),
        };

        let offsets: SmallVec<[isize; 32]> = smallvec![0; words.len()];
        let Shape { teams, threads, trip_count, group_memory, .. } = launch.shape;
        let mut arguments = LegacyKernelArguments {
            version,
            count: words.len() as u32,
            clauses: [0; 6],
            trip_count,
            flags: 0,
            teams,
            threads,
            group_memory,
        };

        // The later record holds C++ objects. Given none, those plugins wait for the kernel.
        let mut pending: LegacyQueue = ptr::null_mut();
        let record: Option<&mut LegacyQueue> = is_llvm_16.then_some(&mut pending);
        // SAFETY: the caller's promise. The arrays outlive the wait below.
        let launched = check("launch_kernel", unsafe {
            (functions.launch_kernel)(
                self.id,
                kernel,
                words.as_ptr(),
                offsets.as_ptr(),
                &mut arguments,
                record,
            )
        });

        match functions.synchronize.filter(|_| !pending.is_null()) {
            Some(wait) => {
                // SAFETY: the library has just put its queue in the record.
                launched.and(check("synchronize", unsafe { wait(self.id, &mut pending) }))
            }
            None => launched,
        }
    }
}
