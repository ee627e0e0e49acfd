//! Choosing how many blocks and threads a kernel gets. Programs are tuned on LLVM's runtime, so where no
//! clause decides, the choice is the one that it makes.

use offramp_device_protocol::{KernelEnvironment, MODE_GENERIC, MODE_NO_LOOP, MODE_SPMD};
use offramp_plugin::table::{Convention, Shape};

use crate::GpuSettings;

/// By default a short loop's blocks shrink no further than this, whatever the size of a warp.
const FEWEST_THREADS: u32 = 32;

/// What a device allows and prefers.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The threads in a warp.
    pub warp_size: u32,
    /// The most threads in a block.
    pub max_threads: u32,
    /// The threads in a block when nothing says otherwise.
    pub usual_threads: u32,
    /// The most blocks in a grid.
    pub max_blocks: u32,
    /// Enough blocks to fill the device. A longer loop reuses them.
    pub filling_blocks: u32,
}

/// The size of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchGrid {
    /// Blocks on each axis.
    pub blocks: [u32; 3],
    /// Threads of a block on each axis.
    pub threads: [u32; 3],
}

impl LaunchGrid {
    /// The grid for an OpenMP kernel, or exactly the one asked for if it has no environment.
    pub fn choose(
        shape: &Shape,
        kernel: Option<&KernelEnvironment>,
        limits: &Limits,
        settings: &GpuSettings,
    ) -> Self {
        let Some(kernel) = kernel.filter(|kernel| {
            kernel.mode & (MODE_GENERIC | MODE_SPMD) != 0 && shape.convention != Convention::Values
        }) else {
            return Self {
                blocks: shape.teams.map(|count| count.max(1)),
                threads: shape.threads.map(|count| count.max(1)),
            };
        };
        let stated =
            |count: u32| Some(count).filter(|&count| count > 0 && count <= i32::MAX as u32);
        let compiled = |limit: i32| stated(limit as u32);
        let asked_threads = stated(shape.threads[0]).or(settings.thread_limit);
        // The main thread of a generic kernel takes a warp of its own.
        let main_warp = if kernel.mode & MODE_SPMD == 0 { limits.warp_size } else { 0 };
        let most_threads = compiled(kernel.max_threads).unwrap_or(u32::MAX).min(limits.max_threads);
        let usual_threads = compiled(kernel.max_threads).unwrap_or(limits.usual_threads);
        let threads =
            asked_threads.map_or(usual_threads, |asked| asked + main_warp).min(most_threads);

        let line =
            |blocks: u32, threads: u32| Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1] };
        let covering =
            |each: u32| u32::try_from(shape.trip_count.div_ceil(each.into())).unwrap_or(u32::MAX);
        let asked_blocks: Option<u32> =
            if shape.has_teams == 0 { Some(1) } else { stated(shape.teams[0]) };
        if kernel.mode & MODE_NO_LOOP != 0 && asked_blocks.is_none() {
            // Fewer blocks would lose iterations, so a grid that is too large is left to be refused.
            return line(covering(threads).max(1), threads);
        }

        let (blocks, threads) = match asked_blocks.or(settings.teams) {
            Some(blocks) => (blocks, threads),
            None if shape.trip_count == 0 => (limits.filling_blocks, threads),
            // In these modes the trip count is that of a loop over teams alone.
            None if kernel.mode != MODE_SPMD => (covering(1).min(limits.filling_blocks), threads),
            None => {
                // Smaller blocks spread a short loop over more multiprocessors.
                let enough = covering(limits.filling_blocks).checked_next_power_of_two();
                let enough = enough.filter(|_| asked_threads.is_none());
                let fewest: u32 = settings.fewest_threads.unwrap_or(FEWEST_THREADS);
                let threads = enough.map_or(threads, |it| it.max(fewest).min(threads));
                (covering(threads).min(limits.filling_blocks), threads)
            }
        };
        line(blocks.min(limits.max_blocks), threads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits {
        warp_size: 32,
        max_threads: 1024,
        usual_threads: 128,
        max_blocks: 1000,
        filling_blocks: 100,
    };

    fn grid(
        mode: u8,
        max_threads: i32,
        (teams, threads, trip_count): (u32, u32, u64),
        settings: GpuSettings,
    ) -> (u32, u32) {
        let shape = Shape {
            has_teams: 1,
            teams: [teams, 0, 0],
            threads: [threads, 0, 0],
            trip_count,
            ..Shape::single(Convention::Words)
        };
        let kernel = KernelEnvironment { mode, max_threads, ..Default::default() };
        let grid = LaunchGrid::choose(&shape, Some(&kernel), &LIMITS, &settings);
        (grid.blocks[0], grid.threads[0])
    }

    #[test]
    fn the_trip_count_sizes_the_grid_up_to_a_full_device() {
        let plain = GpuSettings::default();
        assert_eq!(grid(MODE_SPMD, 0, (0, 0, 129), plain), (5, 32));
        assert_eq!(grid(MODE_SPMD, 0, (0, 0, 3201), plain), (51, 64));
        assert_eq!(grid(MODE_SPMD, 0, (0, 128, 129), plain), (2, 128));
        assert_eq!(grid(MODE_SPMD | MODE_NO_LOOP, 0, (0, 0, 1 << 20), plain), (8192, 128));
        assert_eq!(grid(MODE_SPMD, 256, (0, 0, u64::MAX), plain), (100, 256));
        assert_eq!(grid(MODE_GENERIC | MODE_SPMD, 0, (0, 0, 7), plain), (7, 128));
    }

    #[test]
    fn clauses_beat_the_environment_and_limits_beat_both() {
        let set = GpuSettings { teams: Some(5), thread_limit: Some(10), ..GpuSettings::default() };
        assert_eq!(grid(MODE_SPMD, 0, (0, 0, 9999), set), (5, 10));
        assert_eq!(grid(MODE_SPMD, 0, (3, 40, 9999), set), (3, 40));
        assert_eq!(grid(MODE_SPMD, 0, (5000, 5000, 0), set), (1000, 1024));
    }

    #[test]
    fn a_generic_kernel_gets_a_warp_more_within_its_compiled_limit() {
        assert_eq!(grid(MODE_GENERIC, 128, (1, 40, 0), GpuSettings::default()), (1, 72));
        assert_eq!(grid(MODE_GENERIC, 64, (1, 64, 0), GpuSettings::default()), (1, 64));
    }
}
