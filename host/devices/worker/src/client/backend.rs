//! Workers as a backend. Questions about images and devices go to the host's copy of the plugin that
//! they run, and all else to a worker.

use std::ffi::{CStr, CString};
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use offramp_plugin::Failure;
use offramp_plugin::table::{
    self, Binding, Description, Direction, Image, Launch, Load, MemoryKind, Queue, Role, SymbolKind,
};
use offramp_runtime::internal::{Backend, PluginSource};
use offramp_system::fork::PerProcess;
use offramp_system::memory;
use offramp_system::sync::{Mutex, RaceCell};

use super::allocator::MakeAllocator;
use super::connection::Trouble;
use super::device::WorkerDevice;
use super::exit::{self, ProcessBound};
use super::images;
use crate::protocol::{Answer, KernelCall, WorkerRequest};

pub const MAX_WORKERS: usize = 16;

/// An image that a worker has loaded.
pub struct LoadedInWorker {
    pub handle: usize,
    /// Whether it calls nothing that could print, or affect anything but its device.
    pub is_quiet: bool,
}

/// One worker for each device of an ordinary plugin. Once one is open, they last as long as the process.
pub struct Workers {
    this: Weak<Self>,
    /// Where the plugins and the worker program are.
    folder: PathBuf,
    plugin: &'static str,
    make_allocator: MakeAllocator,
    local: RaceCell<Result<Arc<dyn Backend>, Failure>>,
    devices: [OnceLock<Arc<WorkerDevice>>; MAX_WORKERS],
    count: AtomicI32,
    is_bound: AtomicBool,
    before_exit: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Workers {
    /// Workers that run the plugin of this name, which is installed in `folder`.
    pub fn new(folder: PathBuf, plugin: &'static str, make_allocator: MakeAllocator) -> Arc<Self> {
        super::memory::has_thread_sanitizer();
        Arc::new_cyclic(|this| Self {
            this: Weak::clone(this),
            folder,
            plugin,
            make_allocator,
            local: RaceCell::new(),
            devices: [const { OnceLock::new() }; _],
            count: AtomicI32::new(0),
            is_bound: AtomicBool::new(false),
            before_exit: OnceLock::new(),
        })
    }

    /// Has `hook` run once the program's destructors all have, while the workers still answer.
    pub fn before_exit(&self, hook: impl Fn() + Send + Sync + 'static) {
        self.before_exit.get_or_init(|| Box::new(hook));
    }

    /// The open device with this index.
    #[inline]
    pub fn device(&self, index: i32) -> Result<&Arc<WorkerDevice>, Failure> {
        let device = self.devices.get(index as usize).and_then(OnceLock::get);
        device.ok_or_else(|| Failure::new("the device is not open"))
    }

    /// The open devices, each with its index.
    pub fn devices(&self) -> impl Iterator<Item = (i32, &WorkerDevice)> {
        (0..).zip(&self.devices).filter_map(|(index, device)| Some((index, &**device.get()?)))
    }

    fn open_devices(&self) -> impl Iterator<Item = &WorkerDevice> {
        self.devices().map(|(_, device)| device)
    }

    /// Ends every worker at once, for a program that is stopping.
    pub fn end_now(&self) {
        self.open_devices().for_each(WorkerDevice::end_now);
    }

    /// The host's own copy of the plugin. The first call takes the loader lock.
    pub fn local(&self) -> Result<&Arc<dyn Backend>, Failure> {
        let open = || PluginSource::installed(&self.folder, self.plugin).open(self.plugin);
        self.local.get_or_init(|| open().map_err(Failure::new)).as_ref().map_err(Failure::clone)
    }

    fn ask(&self, index: i32, request: &WorkerRequest<'_>) -> Result<Answer, Failure> {
        Ok(self.device(index)?.ask(request)?)
    }

    /// [`Backend::load_image`], with all that the worker says of the image.
    pub fn load(&self, index: i32, load: &Load<'_>) -> Result<LoadedInWorker, Failure> {
        let device: &WorkerDevice = self.device(index)?;
        let numbering: (i32, i32) = (device.number(), self.count.load(Ordering::Relaxed));
        let request =
            WorkerRequest::Load(images::describe_load(load, numbering, &|_| false).into());
        let Answer::Loaded { image, is_quiet, .. } = device.ask(&request)? else {
            return Err(Trouble::unexpected().into());
        };
        device.note_loaded(image);
        Ok(LoadedInWorker { handle: image, is_quiet })
    }
}

impl ProcessBound for Workers {
    fn is_running(&self) -> bool {
        self.open_devices().any(WorkerDevice::has_worker)
    }

    fn abandon(&self) {
        self.open_devices().for_each(WorkerDevice::abandon);
    }

    fn exit(&self) {
        self.before_exit.get().into_iter().for_each(|hook| hook());
        self.open_devices().for_each(WorkerDevice::unload_and_end);
    }
}

impl Backend for Workers {
    fn recognizes(&self, image: &Image<'_>) -> bool {
        // If the plugin is missing, `start` says so.
        let is_known = || self.local().map_or(true, |local| local.recognizes(image));
        image.format != table::FORMAT_NATIVE && is_known()
    }

    fn start(&self) -> Result<i32, Failure> {
        let count: i32 = self.local()?.start()?.min(MAX_WORKERS as i32);
        self.count.store(count, Ordering::Relaxed);
        Ok(count)
    }

    fn describe(&self, index: i32) -> Result<Description, Failure> {
        let local: Description = self.local()?.describe(index)?;
        let name: String = format!("{} in a worker process", local.name());
        Ok(Description::new(&name, &local.arch(), local.memory, table::LOADS_EARLY))
    }

    fn rank(&self, index: i32, image: &Image<'_>) -> Result<i32, Failure> {
        self.local()?.rank(index, image)
    }

    fn open(&self, index: i32) -> Result<(), Failure> {
        // A device that lost a race would keep the addresses that are free in its worker too.
        static MAKING: PerProcess<Mutex<()>> = PerProcess::new();

        let slot = &self.devices[index as usize];
        let making = MAKING.get().lock();
        if slot.get().is_none() {
            let (capacity, folder) = (memory::physical_bytes() as usize, self.folder.clone());
            let made =
                WorkerDevice::new(index, capacity, self.make_allocator, folder, self.plugin)?;
            slot.get_or_init(|| made.into());
        }
        drop(making);

        if let Some(this) = self.this.upgrade()
            && !self.is_bound.swap(true, Ordering::Relaxed)
        {
            exit::bind(this);
        }
        Ok(())
    }

    fn numbered(&self, index: i32, number: i32) {
        self.device(index).into_iter().for_each(|device| device.set_number(number));
    }

    fn binds(&self) -> bool {
        self.local().is_ok_and(|local| local.binds())
    }

    fn links(&self) -> bool {
        self.local().is_ok_and(|local| local.links())
    }

    fn copies_between(&self) -> bool {
        true
    }

    fn list_symbols(&self, image: &Image<'_>) -> Result<Vec<(CString, Role)>, Failure> {
        self.local()?.list_symbols(image)
    }

    unsafe fn load_image(&self, index: i32, load: &Load<'_>) -> Result<usize, Failure> {
        self.load(index, load).map(|loaded| loaded.handle)
    }

    unsafe fn unload_image(&self, index: i32, image: usize) {
        // A worker that has ended has unloaded everything.
        self.device(index).into_iter().for_each(|device| drop(device.unload(image)));
    }

    unsafe fn find_symbol(
        &self,
        index: i32,
        image: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        match self.ask(index, &WorkerRequest::Find { image, name: name.into(), kind })? {
            Answer::Address(address) => Ok(Some(address).filter(|&address| address != 0)),
            _ => Err(Trouble::unexpected().into()),
        }
    }

    unsafe fn bind(&self, index: i32, image: usize, binding: &Binding<'_>) -> Result<(), Failure> {
        self.ask(
            index,
            &WorkerRequest::Bind { image, import: images::describe_import(binding, &|_| false) },
        )
        .map(drop)
    }

    unsafe fn link(&self, index: i32, image: usize, providers: &[usize]) -> Result<(), Failure> {
        self.ask(index, &WorkerRequest::Link { image, providers: providers.into() }).map(drop)
    }

    fn allocate(&self, index: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        self.device(index)?.allocate(size, kind).map(|placement| placement.section.start)
    }

    unsafe fn release(&self, index: i32, address: usize, _: MemoryKind) -> Result<(), Failure> {
        self.device(index)?.release(address)
    }

    unsafe fn copy(
        &self,
        index: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        let device: &WorkerDevice = self.device(index)?;
        // SAFETY: the runtime vouches for both ranges.
        unsafe {
            match direction {
                Direction::ToDevice => {
                    device.write(to, ptr::with_exposed_provenance(from), size)?
                }
                Direction::ToHost => {
                    device.read(ptr::with_exposed_provenance_mut(to), from, size)?
                }
                Direction::OnDevice => self.copy_between((index, to), (index, from), size)?,
            }
        }
        Ok(())
    }

    unsafe fn copy_between(
        &self,
        to: (i32, usize),
        from: (i32, usize),
        size: usize,
    ) -> Result<(), Failure> {
        let (target, source) = (self.device(to.0)?, self.device(from.0)?);
        let mut staging: Vec<u8> = Vec::new();
        // SAFETY: the runtime vouches for both ranges, and the view or the staging buffer is as long.
        unsafe {
            let bytes: *mut u8 = match source.view(from.1, size) {
                Some(view) => view,
                None => {
                    staging.try_reserve_exact(size).map_err(|_| Failure::OutOfMemory)?;
                    source.read(staging.as_mut_ptr(), from.1, size)?;
                    staging.as_mut_ptr()
                }
            };
            Ok(target.write(to.1, bytes, size)?)
        }
    }

    unsafe fn launch(
        &self,
        index: i32,
        kernel: usize,
        launch: &Launch<'_>,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        let device: &WorkerDevice = self.device(index)?;
        // SAFETY: the runtime vouches for the parameters.
        let batch = unsafe { KernelCall::of(kernel, launch) }.into();
        let ran = device.start_run(&batch, Vec::new()).and_then(|run| device.finish_run(run));
        exit::give_way_to_exit();
        Ok(ran.map(drop)?)
    }
}
