//! The records and parameters that an OpenMP kernel is launched with.

use offramp_device_protocol::KernelEnvironment;
use offramp_plugin::Failure;
use offramp_plugin::table::{Convention, Launch};

/// The environment in the first bytes of a kernel's `_kernel_environment` global.
pub fn kernel_environment(bytes: &[u8; size_of::<KernelEnvironment>()]) -> KernelEnvironment {
    // SAFETY: every field is an integer, and the array is as large.
    unsafe { bytes.as_ptr().cast::<KernelEnvironment>().read_unaligned() }
}

/// The size of the buffer that the kernel reduces across teams in, or 0 if it does not.
pub fn reduction_bytes(kernel: &KernelEnvironment) -> usize {
    kernel.reduction_size.max(0) as usize * kernel.reduction_records.max(0) as usize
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
