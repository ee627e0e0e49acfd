//! The plugin's table. Questions about images and devices go to the host's copy of the inner plugin,
//! and all else to a worker.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use offramp_plugin::table::{
    self, Binding, Description, Direction, Image, Launch, Load, MemoryKind, Queue, Role, SymbolKind,
};
use offramp_plugin::{Driver, Failure, Plugin};

use crate::device::{Device, Trouble};
use crate::protocol::{Answer, Call, Request};
use crate::{images, inner, lock, process};

pub const MAX_DEVICES: usize = 16;

/// What decides how an isolated device is used. The defaults only pass each call on.
pub trait Supervisor {
    /// The plugin that the workers run.
    const INNER: &'static str;
    /// Whether that plugin links its images, as opposed to binding their imports.
    const LINKS: bool = false;

    /// The folder with the plugins and the worker program. This may take the loader lock.
    fn folder() -> Option<PathBuf>;

    fn is_wanted() -> bool {
        true
    }

    /// Puts a request's failure into words.
    fn explain(_index: usize, trouble: Trouble) -> Failure {
        Failure::new(trouble)
    }

    /// Returns once no kernel that the program has seen end is still to run.
    fn settle(_index: usize) {}

    fn loaded(_index: usize, _image: usize, _is_quiet: bool, _load: &Load<'_>) {}

    fn found_kernel(_index: usize, _image: usize, _kernel: usize) {}

    fn unloading(_index: usize, _image: usize) {}

    fn allocate(index: usize, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        device(index)?.allocate(size, kind).map(|placement| placement.section.start)
    }

    fn release(index: usize, address: usize) -> Result<(), Failure> {
        device(index)?.release(address)
    }

    /// # Safety
    /// As for [`call_of`].
    unsafe fn launch(index: usize, kernel: usize, launch: &Launch<'_>) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        let (device, batch) = (device(index)?, unsafe { call_of(kernel, launch) }.into());
        let ran = device.start_run(&batch, Vec::new()).and_then(|run| device.finish_run(run));
        ran.map(drop).map_err(|trouble| Self::explain(index, trouble))
    }

    /// The program's destructors have all run, and the workers are about to end.
    fn exiting() {}
}

struct Inner {
    driver: Result<Driver, Failure>,
    folder: PathBuf,
    exiting: fn(),
}

/// A process has one inner plugin, as it has one set of devices.
static INNER: OnceLock<Inner> = OnceLock::new();
static DEVICES: [OnceLock<Device>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static DEVICE_COUNT: AtomicI32 = AtomicI32::new(0);

/// The open device with this index.
#[inline]
pub fn device(index: usize) -> Result<&'static Device, Failure> {
    DEVICES.get(index).and_then(OnceLock::get).ok_or_else(|| Failure::new("the device is not open"))
}

/// The open devices, each with its index.
pub fn devices() -> impl Iterator<Item = (usize, &'static Device)> {
    DEVICES.iter().enumerate().filter_map(|(index, device)| Some((index, device.get()?)))
}

pub(crate) fn before_winding_up() {
    INNER.get().inspect(|inner| (inner.exiting)());
}

/// A launch as a message.
///
/// # Safety
/// If the launch passes values, they must be readable.
pub unsafe fn call_of(kernel: usize, launch: &Launch<'_>) -> Call {
    let values = launch.values().map_or_else(Vec::new, |values| {
        // SAFETY: the caller's promise.
        let bytes = |(&address, size): (&usize, usize)| unsafe {
            std::slice::from_raw_parts(ptr::with_exposed_provenance::<u8>(address), size)
        };
        values
            .addresses
            .iter()
            .zip(values.sizes())
            .map(|value| bytes(value).to_vec().into())
            .collect()
    });
    Call { kernel, shape: launch.shape, parameters: launch.parameters.get().into(), values }
}

/// The plugin whose devices are workers.
pub struct Isolated<S>(PhantomData<S>);

impl<S: Supervisor> Isolated<S> {
    fn inner() -> &'static Inner {
        INNER.get().unwrap_or_else(|| {
            // Opened outside the once-only initialiser, which must never wait for the loader.
            let folder = S::folder().unwrap_or_default();
            let table = inner::table(&folder, S::INNER).map_err(Failure::new);
            // SAFETY: the table is an installed plugin's, which stays loaded.
            let driver =
                table.and_then(|table| unsafe { Driver::new(table) }.map_err(Failure::new));
            INNER.get_or_init(|| Inner { driver, folder, exiting: S::exiting })
        })
    }

    fn driver() -> Result<&'static Driver, Failure> {
        Self::inner().driver.as_ref().map_err(Failure::clone)
    }

    fn ask(index: i32, request: &Request<'_>) -> Result<Answer, Failure> {
        S::settle(index as usize);
        device(index as usize)?.ask(request).map_err(|trouble| S::explain(index as usize, trouble))
    }
}

impl<S: Supervisor> Plugin for Isolated<S> {
    const BINDS: bool = !S::LINKS;
    const LINKS: bool = S::LINKS;
    const COPIES_BETWEEN: bool = true;

    fn recognizes(image: &Image<'_>) -> bool {
        // If the inner plugin is missing, `start` says so.
        let is_known = || Self::driver().map_or(true, |driver| driver.recognizes(image));
        S::is_wanted() && image.format != table::FORMAT_NATIVE && is_known()
    }

    fn start() -> Result<i32, Failure> {
        if !S::is_wanted() {
            return Err(Failure::new("a worker cannot offer unified_shared_memory"));
        }
        let count = Self::driver()?.start()?.min(MAX_DEVICES as i32);
        DEVICE_COUNT.store(count, Ordering::Relaxed);
        Ok(count)
    }

    fn describe(index: i32) -> Result<Description, Failure> {
        let inner = Self::driver()?.describe(index)?;
        let name = format!("{} in a worker process", inner.name());
        Ok(Description::new(&name, &inner.arch(), inner.memory, table::LOADS_EARLY))
    }

    fn rank(index: i32, image: &Image<'_>) -> Result<i32, Failure> {
        Self::driver()?.rank(index, image)
    }

    fn open(index: i32) -> Result<(), Failure> {
        let slot = &DEVICES[index as usize];
        if slot.get().is_none() {
            // SAFETY: `sysconf` takes any name.
            let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
            let capacity = usize::try_from(pages).unwrap_or(0).saturating_mul(crate::PAGE);
            let made =
                Device::new(index as usize, capacity, Self::inner().folder.clone(), S::INNER)?;
            slot.get_or_init(|| made);
        }
        Ok(())
    }

    fn numbered(index: i32, number: i32) {
        if let Ok(device) = device(index as usize) {
            device.number.store(number, Ordering::Relaxed);
        }
    }

    fn list_symbols(image: &Image<'_>, visit: &mut dyn FnMut(&CStr, Role)) -> Result<(), Failure> {
        Self::driver()?.list_symbols(image)?.iter().for_each(|(name, role)| visit(name, *role));
        Ok(())
    }

    unsafe fn load_image(index: i32, load: &Load<'_>) -> Result<usize, Failure> {
        let device = device(index as usize)?;
        let numbering =
            (device.number.load(Ordering::Relaxed), DEVICE_COUNT.load(Ordering::Relaxed));
        let request = Request::Load(images::describe(load, numbering).into());
        let Answer::Loaded { image, is_quiet } = Self::ask(index, &request)? else {
            return Err(Failure::new("the worker gave no image"));
        };
        lock(&device.images).push(image);
        S::loaded(index as usize, image, is_quiet, load);
        Ok(image)
    }

    unsafe fn unload_image(index: i32, image: usize) {
        let Ok(device) = device(index as usize) else { return };
        S::unloading(index as usize, image);
        let was_loaded = lock(&device.images).extract_if(.., |loaded| *loaded == image).count() > 0;
        if was_loaded {
            // A worker that has ended has unloaded everything.
            let _ = Self::ask(index, &Request::Unload { image });
        }
    }

    unsafe fn find_symbol(
        index: i32,
        image: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        let Answer::Address(address) =
            Self::ask(index, &Request::Find { image, name: name.into(), kind })?
        else {
            return Err(Failure::new("the worker gave no address"));
        };
        let found: Option<usize> = Some(address).filter(|&address| address != 0);
        if let (Some(kernel), SymbolKind::Kernel) = (found, kind) {
            S::found_kernel(index as usize, image, kernel);
        }
        Ok(found)
    }

    unsafe fn bind(index: i32, image: usize, binding: &Binding<'_>) -> Result<(), Failure> {
        Self::ask(index, &Request::Bind { image, import: images::import(binding) }).map(drop)
    }

    unsafe fn link(index: i32, image: usize, providers: &[usize]) -> Result<(), Failure> {
        Self::ask(index, &Request::Link { image, providers: providers.into() }).map(drop)
    }

    fn allocate(index: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        S::allocate(index as usize, size, kind)
    }

    unsafe fn release(index: i32, address: usize, _: MemoryKind) -> Result<(), Failure> {
        S::release(index as usize, address)
    }

    unsafe fn copy(
        index: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        let device = device(index as usize)?;
        S::settle(index as usize);
        // SAFETY: the runtime vouches for both ranges.
        let copied = unsafe {
            match direction {
                Direction::ToDevice => device.write(to, ptr::with_exposed_provenance(from), size),
                Direction::ToHost => device.read(ptr::with_exposed_provenance_mut(to), from, size),
                Direction::OnDevice => return Self::copy_between((index, to), (index, from), size),
            }
        };
        copied.map_err(|trouble| S::explain(index as usize, trouble))
    }

    unsafe fn copy_between(
        to: (i32, usize),
        from: (i32, usize),
        size: usize,
    ) -> Result<(), Failure> {
        let queue = &mut Queue::default();
        S::settle(from.0 as usize);
        let mut staging: Vec<u8> = Vec::new();
        // SAFETY: the runtime vouches for both ranges, and the view or the staging buffer is as long.
        unsafe {
            let source = match device(from.0 as usize)?.view(from.1, size) {
                Some(view) => view.expose_provenance(),
                None => {
                    staging.try_reserve_exact(size).map_err(|_| Failure::OutOfMemory)?;
                    let buffer = staging.as_mut_ptr().expose_provenance();
                    Self::copy(from.0, Direction::ToHost, buffer, from.1, size, queue)?;
                    buffer
                }
            };
            Self::copy(to.0, Direction::ToDevice, to.1, source, size, queue)
        }
    }

    unsafe fn launch(
        index: i32,
        kernel: usize,
        launch: &Launch<'_>,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for the parameters.
        let ran = unsafe { S::launch(index as usize, kernel, launch) };
        process::give_way_to_exit();
        ran
    }
}
