//! One simulated device: its heap and console, and launching a kernel on it.

use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use offramp_device_protocol::{Console, DeviceEnvironment, LibraryEnvironment, Services};
use offramp_gpu::fortran::HostLibrary;
use offramp_gpu::{GpuSettings, LaunchGrid, LaunchRecord, Limits, console};
use offramp_jit::simulated::{DYNAMIC_SHARED_BYTES, MAX_THREADS};
use offramp_plugin::table::{Launch, Shape};
use offramp_plugin::{Failure, Fault, SourceLine};
use offramp_system::fork::Generation;
use offramp_system::memory;

use crate::block::{CrashedThread, EarlyStop};
use crate::crash::SimCrashReport;
use crate::grid::{self, SimLaunch};
use crate::module::SimKernel;
use crate::monitor::{self, Loans};

/// The blocks of a grid that no clause sizes, unless its loop is long.
const FILLING_BLOCKS: u32 = 16;

/// About how many of a long loop's iterations each thread gets. They lie far apart, and the next thread wants
/// the same cache lines, so there must be few.
const FEW_TRIPS: u64 = 16;

/// The same, where a thread costs a fiber or a share of a reduction, which must be small beside its work.
const MANY_TRIPS: u64 = 128;

pub(crate) struct SimDevice {
    index: u32,
    common_settings: GpuSettings,
    /// Known once the device has its number.
    own_settings: OnceLock<GpuSettings>,
    heap: usize,
    /// For images with version 0.1.0 of the device runtime.
    free_list_heap: usize,
    console: usize,
    number: AtomicU32,
    /// The generation of the process whose kernel is running, or 0. Kernels take turns, since they share
    /// the console.
    running_in: AtomicU32,
}

fn zeroed(size: usize) -> Result<usize, Failure> {
    memory::map_zeros(size).map_err(|_| Failure::OutOfMemory)
}

struct DeviceTurn<'a>(&'a AtomicU32);

impl Drop for DeviceTurn<'_> {
    fn drop(&mut self) {
        self.0.store(0, Ordering::Release);
    }
}

impl SimDevice {
    pub(crate) fn new(index: u32, settings: &GpuSettings) -> Result<Self, Failure> {
        Ok(Self {
            index,
            common_settings: *settings,
            own_settings: OnceLock::new(),
            heap: zeroed(settings.heap_bytes())?,
            free_list_heap: zeroed(settings.heap_bytes())?,
            console: zeroed(size_of::<Console>())?,
            number: AtomicU32::new(0),
            running_in: AtomicU32::new(0),
        })
    }

    pub(crate) fn set_number(&self, number: u32) {
        self.number.store(number, Ordering::Relaxed);
        self.own_settings.get_or_init(|| self.common_settings.for_device(number));
    }

    fn settings(&self) -> &GpuSettings {
        self.own_settings.get().unwrap_or(&self.common_settings)
    }

    pub(crate) fn environment(&self) -> DeviceEnvironment {
        DeviceEnvironment {
            device_count: crate::DEVICE_COUNT as u32,
            device_number: self.number.load(Ordering::Relaxed),
            clock_frequency: Duration::from_secs(1).as_nanos() as u64,
            resident_warps: FILLING_BLOCKS.into(),
            ..DeviceEnvironment::default()
        }
    }

    pub(crate) fn library(&self, fortran: Option<&HostLibrary>) -> LibraryEnvironment {
        self.settings().library(self.heap, fortran)
    }

    pub(crate) fn services(&self) -> Services {
        Services {
            heap: self.free_list_heap as u64,
            heap_size: self.settings().heap_bytes() as u64,
            console: self.console as u64,
        }
    }

    /// Not a mutex, because the child of a `fork` must be able to take over its parent's turn.
    fn take_turn(&self) -> DeviceTurn<'_> {
        let process = Generation::current().number();
        while self.running_in.swap(process, Ordering::Acquire) == process {
            std::thread::sleep(Duration::from_micros(50));
        }
        DeviceTurn(&self.running_in)
    }

    pub(crate) fn choose_grid(
        &self,
        kernel: &SimKernel,
        shape: &Shape,
    ) -> Result<LaunchGrid, Failure> {
        let SimKernel { warp_size, environment, .. } = *kernel;
        let usual_threads: u32 = 4 * warp_size;
        let limits = Limits {
            warp_size,
            max_threads: MAX_THREADS,
            usual_threads,
            max_blocks: i32::MAX as u32,
            filling_blocks: filling_blocks(kernel, shape.trip_count, usual_threads),
        };
        let choose = |shape: &Shape| {
            LaunchGrid::choose(shape, environment.as_ref(), &limits, self.settings())
        };
        let grid: LaunchGrid = monitor::choose_grid(shape, choose);

        if grid.threads.iter().fold(1, |product: u32, &count| product.saturating_mul(count))
            > MAX_THREADS
        {
            return Err(Failure::new(format_args!(
                "a block of {:?} threads has more than {MAX_THREADS}",
                grid.threads
            )));
        }
        if shape.group_memory as usize > DYNAMIC_SHARED_BYTES {
            return Err(Failure::new(format_args!(
                "a block has at most {DYNAMIC_SHARED_BYTES} bytes of dynamic shared memory"
            )));
        }
        Ok(grid)
    }

    /// # Safety
    /// The kernel must be loaded on this device, and accept the values of the parameters.
    pub(crate) unsafe fn launch(
        &self,
        kernel: &SimKernel,
        launch: &Launch<'_>,
    ) -> Result<(), Failure> {
        let grid = self.choose_grid(kernel, &launch.shape)?;
        offramp_gpu::check_parameters(launch, &kernel.parameter_sizes)?;
        let (shared_bytes, stack) = (launch.shape.group_memory, self.settings().stack_size);
        kernel.limits.admit(&kernel.symbol, &grid, shared_bytes, stack)?;

        let mut records: Vec<u128> = Vec::new();
        let record = LaunchRecord::new(kernel.environment.as_ref(), &launch.shape, &grid);
        records
            .try_reserve_exact(record.reduction_bytes().div_ceil(size_of::<u128>()))
            .map_err(|_| Failure::OutOfMemory)?;
        let mut shared: [u64; 4] = record.words(records.as_mut_ptr().expose_provenance());

        let words: Vec<usize> =
            offramp_gpu::parameters(launch, NonNull::from(&mut shared).expose_provenance().get())
                .collect();
        let parameters: Vec<*const usize> = match launch.values() {
            Some(values) => {
                values.addresses.iter().map(|&at| ptr::with_exposed_provenance(at)).collect()
            }
            None => words.iter().map(ptr::from_ref).collect(),
        };
        let run = SimLaunch::new(kernel, &parameters, grid);

        let _turn = self.take_turn();
        let loans = || {
            let heaps =
                [self.heap, self.free_list_heap].map(|it| [it, self.settings().heap_bytes()]);
            Loans {
                device: self.index,
                dynamic_bytes: launch.shape.group_memory,
                lasting: [
                    heaps[0],
                    heaps[1],
                    [self.console, size_of::<Console>()],
                    kernel.indirect_calls,
                ],
                scratch: [
                    [(&raw const shared).addr(), size_of_val(&shared)],
                    [records.as_ptr().addr(), record.reduction_bytes()],
                ],
            }
        };
        // SAFETY: the caller's promise.
        let stopped: Result<(), EarlyStop> =
            monitor::around(&run, loans, || unsafe { grid::run(&run) });
        // SAFETY: the console is this turn's, and no thread runs the kernel now.
        let console: &mut Console = unsafe { &mut *ptr::with_exposed_provenance_mut(self.console) };
        let record: Option<String> = console::drain(console);

        stopped.map_err(|stop| match stop {
            EarlyStop::Failed(failure) => failure,
            EarlyStop::Crashed(thread) => {
                kernel.limits.explain(&thread.name, fault_of(&thread, kernel, record)).into()
            }
        })
    }
}

fn filling_blocks(kernel: &SimKernel, trips: u64, threads: u32) -> u32 {
    let reduces: bool = kernel.environment.is_some_and(|it| it.reduction_size > 0);
    let each: u64 = if reduces || kernel.thread_loop.is_none() { MANY_TRIPS } else { FEW_TRIPS };
    match (trips / (each * u64::from(threads))).min(i32::MAX as u64) as u32 {
        ..=FILLING_BLOCKS => FILLING_BLOCKS,
        // With a stride that is a power of two, a thread's accesses would all fall in one set of the cache.
        blocks => blocks | 1,
    }
}

/// `record` is what the kernel left in the console before it trapped, such as a failed assertion.
fn fault_of(crashed: &CrashedThread, kernel: &SimKernel, record: Option<String>) -> Fault {
    let CrashedThread { name, crash: SimCrashReport { cause, frames }, .. } = crashed;
    let line: Option<SourceLine> = kernel.code.line_of(frames);
    let fault: Fault = match (record, &line) {
        (Some(record), _) => Fault::from_console(&record, format!("{record} ({name})")),
        (None, Some(SourceLine { file, line })) => {
            Fault::new(cause.kind(), format!("{name} {cause}, at {file}:{line}"))
        }
        (None, None) => Fault::new(cause.kind(), format!("{name} {cause}")),
    };
    Fault {
        place: fault.place.or(line),
        team: Some(crashed.team),
        thread: Some(crashed.thread),
        ..fault
    }
}
