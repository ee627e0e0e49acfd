//! The plugin's table, for either vendor.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use offramp_jit::Jit;
use offramp_plugin::table::{
    Description, Direction, FORMAT_BITCODE, Foreign, Image, Launch, Load, MemoryKind, Queue, Role,
    Shape, SymbolKind,
};
use offramp_plugin::{Failure, Plugin};
use offramp_system::fork::Generation;

use super::gpu::{Current, Gpu, GpuDriver};
use super::kernel::GpuKernel;
use super::module::GpuModule;
use super::stream::GpuStream;
use super::{Connect, DriverApi, DriverResult, PeerAddress, images};
use crate::modules::{self, Modules};
use crate::{GpuSettings, LaunchGrid};

/// NVIDIA's driver defines this for LLVM's own device runtime, and no library on the host does.
const OF_THE_DRIVER: &CStr = c"__assertfail";

/// The plugin for the vendor `V`.
pub struct GpuPlugin<V>(PhantomData<V>);

struct StartedDriver {
    /// A driver is of no use in the child of a `fork`.
    generation: Generation,
    gpus: Vec<Result<Gpu, Failure>>,
    jit: Result<Jit, String>,
    modules: Modules<GpuModule>,
}

/// One for each vendor, since a Rust program links both plugins with one copy of this crate.
static STARTED: [OnceLock<StartedDriver>; 2] = [const { OnceLock::new() }; 2];

impl<V: Connect> GpuPlugin<V> {
    #[inline]
    fn started() -> Result<&'static StartedDriver, Failure> {
        STARTED[V::VENDOR as usize].get().ok_or_else(|| Failure::new("the plugin has not started"))
    }

    #[inline]
    fn gpu(index: i32) -> Result<&'static Gpu, Failure> {
        let gpu = Self::started()?.gpus.get(index as usize);
        gpu.ok_or_else(|| Failure::new("there is no such device"))?.as_ref().map_err(Failure::clone)
    }

    fn jit() -> Result<&'static Jit, Failure> {
        Self::started()?.jit.as_ref().map_err(Failure::new)
    }

    /// Does `work` with the device current.
    #[inline]
    fn on<T>(index: i32, work: impl FnOnce(&Current) -> DriverResult<T>) -> Result<T, Failure> {
        let gpu = Self::gpu(index)?;
        gpu.enter().and_then(|current| work(&current)).map_err(|refusal| gpu.failure(refusal))
    }

    fn connect() -> Result<StartedDriver, Failure> {
        let (api, backend) = V::connect()?;
        let traits = backend.traits();
        let mut count = 0;
        // SAFETY: the flags must be 0, and the other call only writes the count.
        let answer = unsafe { api.init(0).and_then(|()| api.device_count(&mut count)) };

        if count <= 0 {
            let setting =
                |name: &&str| Some(format!("; {name} is `{}`", std::env::var_os(name)?.display()));
            let settings: String = traits.hiding_variables.iter().filter_map(setting).collect();
            return Err(Failure::new(match answer {
                Ok(()) => format!("the driver has no devices{settings}"),
                Err(why) if why.code == DriverApi::NO_DEVICE => {
                    format!("the driver has no devices: {why}{settings}")
                }
                Err(why) => format!("the driver does not start: {why}{settings}"),
            }));
        }

        let settings = GpuSettings::from_environment();
        let device_count = count as u32;
        let driver =
            Box::leak(Box::new(GpuDriver { api, backend, traits, settings, device_count }));
        Ok(StartedDriver {
            generation: Generation::current(),
            gpus: (0..count).map(|index| Ok(Gpu::new(driver, index)?)).collect(),
            jit: Jit::for_plugin(),
            modules: Modules::default(),
        })
    }
}

/// The queue's stream. It is given one if it is empty.
///
/// # Safety
/// The queue must be empty or the current GPU's.
#[inline]
unsafe fn stream_of<'a>(
    current: &Current,
    queue: &'a mut Queue,
) -> DriverResult<&'a mut GpuStream> {
    let stream = match queue.0 {
        Some(stream) => stream,
        None => *queue.0.insert(NonNull::from(Box::leak(current.take_stream()?)).cast()),
    };
    // SAFETY: the caller's promise, and the queue owns the stream until it is synchronized.
    Ok(unsafe { stream.cast().as_mut() })
}

impl<V: Connect> Plugin for GpuPlugin<V> {
    const COPIES_BETWEEN: bool = true;
    const LINKS: bool = true;
    const QUERIES: bool = true;
    const HAS_STREAMS: bool = true;

    fn recognizes(image: &Image<'_>) -> bool {
        images::recognizes(V::VENDOR, image)
    }

    /// Threads that race here keep the first one's result. None waits, since this calls the loader.
    fn start() -> Result<i32, Failure> {
        let started = match Self::started() {
            Ok(started) => started,
            Err(_) => {
                Self::connect().map(|made| STARTED[V::VENDOR as usize].get_or_init(|| made))?
            }
        };
        if !started.generation.is_current() {
            return Err(Failure::new("the driver cannot be used in the child of a fork"));
        }
        Ok(started.gpus.len() as i32)
    }

    fn describe(index: i32) -> Result<Description, Failure> {
        Self::gpu(index).map(|gpu| gpu.description.clone())
    }

    fn rank(index: i32, image: &Image<'_>) -> Result<i32, Failure> {
        let gpu = Self::gpu(index)?;
        let bytes = image.bytes.get();
        match image.format {
            FORMAT_BITCODE => images::rank_bitcode(gpu, V::VENDOR, Self::jit()?, bytes),
            _ => images::rank_code(gpu, bytes),
        }
        .map_err(Failure::new)
    }

    fn open(index: i32) -> Result<(), Failure> {
        Self::gpu(index).map(drop)
    }

    fn numbered(index: i32, number: i32) {
        if let Ok(gpu) = Self::gpu(index) {
            gpu.set_number(number as u32);
        }
    }

    /// Finished code has been linked, so it neither imports nor provides.
    fn list_symbols(image: &Image<'_>, visit: &mut dyn FnMut(&CStr, Role)) -> Result<(), Failure> {
        if image.format != FORMAT_BITCODE {
            return Ok(());
        }
        modules::list_symbols(Self::jit()?, image.bytes.get(), |name, role| {
            if name != OF_THE_DRIVER {
                visit(name, role);
            }
        })
    }

    unsafe fn load_image(index: i32, load: &Load<'_>) -> Result<usize, Failure> {
        let gpu = Self::gpu(index)?;
        let prepared = match load.image.format {
            FORMAT_BITCODE => images::compile(gpu, Self::jit()?, load),
            _ => images::prepare(gpu, load.image.bytes.get()),
        };
        let module = GpuModule::load(&gpu.enter()?, prepared.map_err(Failure::new)?, load)?;
        Ok(Self::started()?.modules.add(load.library, module))
    }

    unsafe fn link(_device: i32, handle: usize, providers: &[usize]) -> Result<(), Failure> {
        // SAFETY: the runtime passes handles that it has not unloaded, and vouches for their code.
        unsafe {
            let providers: Vec<&GpuModule> =
                providers.iter().map(|&handle| Modules::get(handle)).collect();
            Modules::<GpuModule>::get(handle).link(&providers)
        }
    }

    fn library_removed(library: u64) {
        let started = Self::started().ok().filter(|started| started.generation.is_current());
        let Some(started) = started else { return };
        for module in started.modules.of_library(library) {
            // SAFETY: the runtime vouched for the code when it loaded it.
            unsafe { module.destruct() };
        }
    }

    unsafe fn unload_image(_device: i32, handle: usize) {
        let Ok(started) = Self::started() else { return };
        // SAFETY: the runtime gives a handle back once, and vouched for the code when it loaded it.
        unsafe { started.modules.remove(handle).destruct() };
    }

    unsafe fn find_symbol(
        _device: i32,
        handle: usize,
        name: &CStr,
        kind: SymbolKind,
    ) -> Result<Option<usize>, Failure> {
        // SAFETY: the runtime passes a handle that it has not unloaded.
        unsafe { Modules::<GpuModule>::get(handle) }.find(name, kind)
    }

    fn allocate(index: i32, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        let allocated = Self::on(index, |current| current.allocate(size, kind));
        // The runtime asks again, and by then the streams' buffers are free too.
        if allocated.as_ref().is_err_and(Failure::is_out_of_memory) {
            let idle = std::mem::take(&mut *Self::gpu(index)?.idle.lock());
            drop(idle);
        }
        if let (Ok(address), MemoryKind::Pinned) = (&allocated, kind) {
            Self::gpu(index)?.pinned.lock().insert(*address, size);
        }
        allocated
    }

    unsafe fn release(index: i32, address: usize, kind: MemoryKind) -> Result<(), Failure> {
        let gpu = Self::gpu(index)?;
        if kind == MemoryKind::Pinned {
            gpu.pinned.lock().remove(&address);
        }
        // SAFETY: the runtime gives back an address from `allocate`, once.
        unsafe { gpu.release(address, kind) }.map_err(|refusal| gpu.failure(refusal))
    }

    unsafe fn copy(
        index: i32,
        direction: Direction,
        to: usize,
        from: usize,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the runtime vouches for the queue, and for both ranges until it synchronizes.
        Self::on(index, |current| unsafe {
            let stream = stream_of(current, queue)?;
            match direction {
                Direction::ToDevice => stream.upload(current, to, from, size),
                Direction::ToHost => stream.download(current, to, from, size),
                Direction::OnDevice => current.api.copy(to, from, size, stream.handle),
            }
        })
    }

    unsafe fn copy_between(
        to: (i32, usize),
        from: (i32, usize),
        size: usize,
    ) -> Result<(), Failure> {
        let (source, place) = Self::on(from.0, |current| Ok((current.gpu, current.place)))?;
        Self::on(to.0, |current| {
            current.befriend(source, place);
            let (to, from) = (
                PeerAddress { address: to.1, place: current.place },
                PeerAddress { address: from.1, place },
            );
            let backend = &source.driver.backend;
            // SAFETY: the runtime vouches for both ranges.
            current.at_once(|stream| unsafe { backend.copy_peer(to, from, size, stream.handle) })
        })
    }

    unsafe fn launch(
        index: i32,
        kernel: usize,
        launch: &Launch<'_>,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        let gpu = Self::gpu(index)?;
        let current = gpu.enter().map_err(|refusal| gpu.failure(refusal))?;
        // SAFETY: `find_symbol` made the handle from a kernel of an image that is still loaded, and
        // the runtime vouches for the queue and the parameters.
        unsafe {
            let stream = stream_of(&current, queue).map_err(|refusal| gpu.failure(refusal))?;
            (*ptr::with_exposed_provenance::<GpuKernel>(kernel)).launch(&current, launch, stream)
        }
    }

    unsafe fn synchronize(index: i32, queue: Queue) -> Result<(), Failure> {
        let (gpu, Some(stream)) = (Self::gpu(index)?, queue.0) else { return Ok(()) };
        // SAFETY: `stream_of` made the queue from a box, and the runtime gives it back once.
        let stream = unsafe { Box::from_raw(stream.cast::<GpuStream>().as_ptr()) };
        gpu.enter_to_finish().map_err(|refusal| gpu.failure(refusal))?.finish(stream)
    }

    /// Any error but "not ready" is left for the wait to report.
    unsafe fn query(index: i32, queue: &Queue) -> bool {
        let (Ok(gpu), Some(stream)) = (Self::gpu(index), queue.0) else { return true };
        // SAFETY: `stream_of` made the queue, and the runtime has not given it back.
        let answer = gpu.enter().and_then(|current| unsafe {
            current.api.query_stream(stream.cast::<GpuStream>().as_ref().handle)
        });
        !answer.is_err_and(|why| why.code == DriverApi::NOT_READY)
    }

    unsafe fn choose_grid(index: i32, kernel: usize, shape: &mut Shape) {
        let Ok(gpu) = Self::gpu(index) else { return };
        // SAFETY: `find_symbol` made the handle from a kernel of an image that is still loaded.
        let kernel: &GpuKernel = unsafe { &*ptr::with_exposed_provenance(kernel) };
        LaunchGrid { blocks: shape.teams, threads: shape.threads } =
            kernel.grid(shape, gpu.settings());
    }

    unsafe fn interop(index: i32, queue: Option<&mut Queue>) -> Result<Foreign, Failure> {
        let gpu = Self::gpu(index)?;
        let current = gpu.enter_to_finish().map_err(|refusal| gpu.failure(refusal))?;
        let (runtime, vendor) = gpu.driver.traits.foreign;
        let (device, context) = (gpu.device as isize, current.context);
        let mut foreign = Foreign { runtime, vendor, device, context, stream: 0 };
        if let Some(queue) = queue {
            // SAFETY: the runtime vouches for the queue.
            let stream = unsafe { stream_of(&current, queue) }.map_err(|why| gpu.failure(why))?;
            current.drain(stream)?;
            foreign.stream = stream.handle;
        }
        Ok(foreign)
    }

    unsafe fn fill(
        index: i32,
        to: usize,
        value: u8,
        size: usize,
        queue: &mut Queue,
    ) -> Result<(), Failure> {
        // SAFETY: the runtime vouches for the queue and the range.
        Self::on(index, |current| unsafe {
            current.api.fill(to, value, size, stream_of(current, queue)?.handle)
        })
    }

    unsafe fn record_event(index: i32, queue: &mut Queue) -> Result<usize, Failure> {
        // SAFETY: the runtime vouches for the queue, and the event is new.
        Self::on(index, |current| unsafe {
            let (stream, mut event) = (stream_of(current, queue)?.handle, 0);
            current.api.create_event(&mut event, 0)?;
            let recorded: DriverResult = current.api.record_event(event, stream);
            recorded.map(|()| event).inspect_err(|_| _ = current.api.destroy_event(event))
        })
    }

    unsafe fn time_events(index: i32, from: usize, to: usize) -> Result<f64, Failure> {
        let mut milliseconds: f32 = 0.0;
        // SAFETY: the runtime vouches for both events.
        Self::on(index, |current| unsafe { current.api.time_events(&mut milliseconds, from, to) })?;
        Ok(f64::from(milliseconds) / 1000.0)
    }

    unsafe fn release_event(index: i32, event: usize) {
        // SAFETY: the runtime gives an event back once. A driver that cannot destroy it has lost its context.
        let _ = Self::on(index, |current| unsafe { current.api.destroy_event(event) });
    }
}
