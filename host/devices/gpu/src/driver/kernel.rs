//! A kernel of a loaded image, and launching it.

use std::ptr;

use offramp_device_protocol::KernelEnvironment;
use offramp_plugin::Failure;
use offramp_plugin::table::{Launch, Shape};
use offramp_system::sync::Mutex;
use smallvec::SmallVec;

use super::gpu::Current;
use super::stream::GpuStream;
use super::{DriverApi, DriverResult};
use crate::{GpuSettings, LaunchGrid, LaunchRecord, Limits};

/// A launch with more parameters than this allocates.
const USUAL_PARAMETERS: usize = 64;

pub(super) struct GpuKernel {
    function: usize,
    parameter_sizes: Option<Vec<usize>>,
    /// Only an OpenMP region has one.
    environment: Option<KernelEnvironment>,
    limits: Limits,
    max_shared_bytes: u32,
    /// The dynamic shared memory that the driver has been told to allow.
    allowed_shared_bytes: Mutex<u32>,
}

impl GpuKernel {
    /// # Safety
    /// The function must be one of the current GPU's.
    pub(super) unsafe fn new(
        current: &Current,
        function: usize,
        parameter_sizes: Option<Vec<usize>>,
        environment: Option<KernelEnvironment>,
    ) -> DriverResult<Self> {
        let gpu = current.gpu;
        let mut threads = 0;
        let mut shared = 0;
        // SAFETY: the caller's promise.
        let parameter_sizes = unsafe {
            current.api.function_attribute(&mut threads, DriverApi::FUNCTION_THREADS, function)?;
            current.api.function_attribute(
                &mut shared,
                DriverApi::FUNCTION_SHARED_BYTES,
                function,
            )?;
            parameter_sizes.or_else(|| gpu.driver.backend.parameter_sizes(function))
        };

        let max_threads = threads.max(1) as u32;
        let most_blocks = gpu.driver.traits.max_grid_threads / u64::from(max_threads);
        let limits = Limits {
            warp_size: gpu.warp_size,
            max_threads,
            usual_threads: gpu.driver.traits.usual_threads,
            max_blocks: most_blocks.min(gpu.max_blocks[0].into()) as u32,
            filling_blocks: gpu.filling_blocks,
        };

        Ok(Self {
            function,
            parameter_sizes,
            environment,
            limits,
            max_shared_bytes: gpu.max_shared_bytes.saturating_sub(shared as u32),
            allowed_shared_bytes: Mutex::new(0),
        })
    }

    /// The drivers refuse these too, but do not say what is wrong.
    fn check_grid(&self, current: &Current, grid: &LaunchGrid, shared: u32) -> Result<(), Failure> {
        let (gpu, LaunchGrid { blocks, threads }) = (current.gpu, grid);
        let exceeds =
            |asked: &[u32; 3], most: &[u32; 3]| asked.iter().zip(most).any(|(a, b)| a > b);
        let in_block = threads.iter().fold(1, |product: u32, &count| product.saturating_mul(count));
        let (most, most_in_grid) = (self.limits.max_threads, gpu.driver.traits.max_grid_threads);

        let why = if in_block > most {
            format!("a block of {threads:?} threads has more than {most}")
        } else if exceeds(threads, &gpu.max_threads) {
            format!("a block of {threads:?} threads is larger than {:?}", gpu.max_threads)
        } else if exceeds(blocks, &gpu.max_blocks) {
            format!("a grid of {blocks:?} blocks is larger than {:?}", gpu.max_blocks)
        } else if blocks
            .iter()
            .zip(threads)
            .any(|(&a, &b)| u64::from(a) * u64::from(b) > most_in_grid)
        {
            format!(
                "{blocks:?} blocks of {threads:?} have more than {most_in_grid} threads on an axis"
            )
        } else if shared > self.max_shared_bytes {
            let most = self.max_shared_bytes;
            format!("a block has at most {most} bytes of dynamic shared memory, not {shared}")
        } else {
            return Ok(());
        };
        Err(Failure::new(why))
    }

    pub(super) fn grid(&self, shape: &Shape, settings: &GpuSettings) -> LaunchGrid {
        LaunchGrid::choose(shape, self.environment.as_ref(), &self.limits, settings)
    }

    /// # Safety
    /// The kernel must be the current GPU's, and accept the values of the parameters.
    pub(super) unsafe fn launch(
        &self,
        current: &Current,
        launch: &Launch<'_>,
        stream: &mut GpuStream,
    ) -> Result<(), Failure> {
        let grid: LaunchGrid = self.grid(&launch.shape, current.gpu.settings());
        self.check_grid(current, &grid, launch.shape.group_memory)?;
        if let Some(sizes) = &self.parameter_sizes {
            crate::check_parameters(launch, sizes)?;
        }
        // SAFETY: the caller's promise.
        unsafe { self.submit(current, launch, grid, stream) }
            .map_err(|why| current.gpu.failure(why))
    }

    /// # Safety
    /// As for [`GpuKernel::launch`].
    unsafe fn submit(
        &self,
        current: &Current,
        launch: &Launch<'_>,
        grid @ LaunchGrid { blocks: [bx, by, bz], threads: [tx, ty, tz] }: LaunchGrid,
        stream: &mut GpuStream,
    ) -> DriverResult {
        let shared = launch.shape.group_memory;
        if shared > 0 {
            let mut allowed = self.allowed_shared_bytes.lock();
            if shared > *allowed {
                // SAFETY: the function is live.
                unsafe { current.gpu.driver.backend.allow_shared(self.function, shared) }?;
                *allowed = shared;
            }
        }

        let mut words: SmallVec<[usize; USUAL_PARAMETERS]> = SmallVec::new();
        let mut addresses: SmallVec<[usize; USUAL_PARAMETERS]> = SmallVec::new();
        if let Some(values) = launch.values() {
            addresses.extend_from_slice(values.addresses);
        } else {
            let record = match LaunchRecord::new(self.environment.as_ref(), &launch.shape, &grid) {
                record if record.is_blank() => current.blank_launch()?,
                record => stream.launch_record(current, &record)?,
            };
            words.extend(crate::parameters(launch, record));
            addresses.extend(words.iter().map(|word| ptr::from_ref(word).expose_provenance()));
        }

        stream.prepare_launch(current)?;
        let function = self.function;
        let parameters = addresses.as_ptr();
        let extra = ptr::null_mut();
        let _permit = current.gpu.lent.permit_launch();
        // SAFETY: the caller's promise. The driver copies the parameters before it returns.
        unsafe {
            current.api.launch(
                function,
                bx,
                by,
                bz,
                tx,
                ty,
                tz,
                shared,
                stream.handle,
                parameters,
                extra,
            )
        }
    }
}
