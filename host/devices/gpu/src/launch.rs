//! The records and parameters that an OpenMP kernel is launched with.

use std::mem::transmute;

use offramp_device_protocol::{KernelEnvironment, LaunchEnvironment, LaunchEnvironment23};
use offramp_plugin::Failure;
use offramp_plugin::table::{Convention, Launch, Shape};

use crate::LaunchGrid;

/// The environment in the first bytes of a kernel's `_kernel_environment` global.
pub fn kernel_environment(bytes: &[u8; size_of::<KernelEnvironment>()]) -> KernelEnvironment {
    // SAFETY: every field is an integer, and the array is as large.
    unsafe { bytes.as_ptr().cast::<KernelEnvironment>().read_unaligned() }
}

/// The environment of a kernel of clang 16, which records only its mode. A bare kernel has none.
pub fn environment_of_mode(mode: u8) -> Option<KernelEnvironment> {
    (mode != 0).then(|| KernelEnvironment { mode, ..KernelEnvironment::default() })
}

/// Beyond this, teams share a reduction's records if their runtime can, and wait for their turns.
const MAX_OWN_RECORDS_BYTES: usize = 64 << 20;

/// What a launch's implicit parameter must point at.
#[derive(Clone, Copy, Debug)]
pub struct LaunchRecord {
    is_of_clang_23: bool,
    record_size: usize,
    record_count: usize,
    group_memory: u32,
}

impl LaunchRecord {
    /// The record for a kernel that runs on this grid.
    #[inline]
    pub fn new(kernel: Option<&KernelEnvironment>, shape: &Shape, grid: &LaunchGrid) -> Self {
        let is_of_clang_23: bool = shape.convention == Convention::EnvironmentLast;
        let (size, asked) = kernel.map_or((0, 0), |it| (it.reduction_size, it.reduction_records));
        let (record_size, asked) = (size.max(0) as usize, asked.max(0) as usize);
        let teams = grid.blocks[0] as usize;
        let record_count: usize = match record_size {
            0 => 0,
            _ if is_of_clang_23 => teams,
            _ => teams.min(MAX_OWN_RECORDS_BYTES / record_size).max(asked),
        };
        let group_memory = if is_of_clang_23 { shape.group_memory } else { 0 };
        Self { is_of_clang_23, record_size, record_count, group_memory }
    }

    /// Whether it is all zeros, and stays so.
    #[inline]
    pub fn is_blank(&self) -> bool {
        self.record_count == 0 && self.group_memory == 0
    }

    /// The size of the buffer that the kernel reduces across teams in.
    pub fn reduction_bytes(&self) -> usize {
        self.record_size * self.record_count
    }

    /// Its contents, given the address of that buffer.
    pub fn words(&self, buffer: usize) -> [u64; 4] {
        let reduction_buffer: u64 = if self.record_count == 0 { 0 } else { buffer as u64 };
        let (group_memory, reduction_records) = (self.group_memory, self.record_count as u64);
        // SAFETY: both records are integers with no padding.
        unsafe {
            if self.is_of_clang_23 {
                let record =
                    LaunchEnvironment23 { reduction_buffer, group_memory, ..Default::default() };
                transmute::<LaunchEnvironment23, [u64; 4]>(record)
            } else {
                let record =
                    LaunchEnvironment { reduction_buffer, reduction_records, ..Default::default() };
                transmute::<LaunchEnvironment, [u64; 4]>(record)
            }
        }
    }
}

/// Refuses a launch that does not give parameters of these sizes, since the kernel would read past them.
#[inline]
pub fn check_parameters(launch: &Launch<'_>, sizes: &[usize]) -> Result<(), Failure> {
    if let Some(values) = launch.values() {
        return values.check(sizes);
    }
    let taken = sizes.len();
    let given = parameters(launch, 0).count();
    if taken != given {
        return Err(Failure::new(format_args!("it takes {taken} parameters, not {given}")));
    }
    match sizes.iter().position(|&size| size > size_of::<usize>()) {
        Some(index) => {
            Err(Failure::new(format_args!("its parameter {index} is larger than a word")))
        }
        None => Ok(()),
    }
}

/// The kernel's parameters, with the address of its launch environment where its compiler wants it.
/// A launch that has [`Launch::values`] takes those instead.
pub fn parameters(launch: &Launch<'_>, environment: usize) -> impl Iterator<Item = usize> {
    let words = launch.parameters.get();
    let (before, words, after) = match launch.shape.convention {
        Convention::Words | Convention::Values => (None, words, None),
        Convention::EnvironmentFirst => (Some(environment), words, None),
        Convention::EnvironmentLast => {
            (None, words.split_last().map_or(words, |(_, rest)| rest), Some(environment))
        }
    };
    before.into_iter().chain(words.iter().copied()).chain(after)
}
