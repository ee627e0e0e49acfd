//! How the kernels of Rust and OpenMP take what the command line gives them.

use anyhow::{Context, Result, anyhow, ensure};
use offramp::Argument;
use offramp::internal::packing::Slot;
use offramp_inspect::ImageReport;
use offramp_plugin::table::{Convention, Shape};

use super::LaunchOptions;
use super::values::ArgumentValue;

/// A Rust kernel takes one record. A slice in it is an address and a size on three axes.
pub(super) fn pack_for_rust(
    values: &[ArgumentValue],
    arguments: &[Argument<'_>],
) -> Argument<'static> {
    let mut record: Vec<u8> = Vec::new();
    for (value, argument) in values.iter().zip(arguments) {
        record.extend(argument.as_bytes());
        if let ArgumentValue::Buffer(array, _) = value {
            record.extend([array.len, 1, 1].map(usize::to_le_bytes).as_flattened());
        }
        record.resize(record.len().next_multiple_of(align_of::<Slot<u8>>()), 0);
    }
    Argument::of_bytes(record, 0)
}

/// A region takes words, and an environment wherever its compiler's version puts one.
///
/// # Safety
/// The region must take these arguments.
pub(super) unsafe fn run_region(
    kernel: &offramp::Kernel,
    request: &LaunchOptions,
    image: &ImageReport,
    arguments: &[Argument<'_>],
) -> Result<()> {
    ensure!(request.items.is_none(), "an OpenMP region shares out its own loop; use --blocks");
    let word = |argument: &Argument<'_>| {
        let bytes: &[u8] = argument.as_bytes();
        ensure!(bytes.len() <= size_of::<usize>(), "a region takes no value of over 8 bytes");
        Ok(bytes.iter().rfold(0, |word: usize, &byte| word << 8 | usize::from(byte)))
    };
    let mut words: Vec<usize> = arguments.iter().map(word).collect::<Result<_>>()?;

    let major =
        |producer: &String| producer.split_once("ang version ")?.1.split('.').next()?.parse().ok();
    let convention = match image.producers.iter().filter_map(major).max() {
        Some(..18_u32) => Convention::Words,
        Some(18..23) | None => Convention::EnvironmentFirst,
        Some(23..) => Convention::EnvironmentLast,
    };
    words.extend((convention == Convention::EnvironmentLast).then_some(0));

    // Zero leaves the choice to the plugin.
    let narrow = |axes: Option<[usize; 3]>| match axes.unwrap_or([0, 1, 1]) {
        [count, 1, 1] => Ok([u32::try_from(count).context("the grid is too large")?, 0, 0]),
        _ => Err(anyhow!("an OpenMP region's grid has one axis")),
    };
    let (teams, threads) = (narrow(request.blocks)?, narrow(request.threads)?);
    let group_memory: u32 = request.shared_memory;
    let shape = Shape { has_teams: 1, teams, threads, group_memory, ..Shape::single(convention) };
    // SAFETY: the caller's promise.
    Ok(unsafe { kernel.launch_region(&words, shape) }?)
}
