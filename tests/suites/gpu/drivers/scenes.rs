//! What programs see of a GPU, and what its driver sees of them.

use std::os::unix::process::ExitStatusExt;

use anyhow::Result;
use offramp_tests::{Double, Run, offramp, place_of};

use super::{error, scene, stops, with_bitcode};
use crate::fixtures::printed;

/// The driver calls between each `begin` and its `end`, apart from asking what is current.
fn marked_calls(run: Run) -> Result<Vec<Vec<String>>> {
    let log = run.env("DOUBLE_LOG", "1").finish()?.passed()?.stderr;
    let calls = |part: &str| {
        let lines = part.lines().take_while(|&line| line != "end");
        let names = lines.filter_map(|line| line.strip_prefix("call "));
        let names = names.filter(|name| !["cuCtxGetCurrent", "hipGetDevice"].contains(name));
        names
            .map(|name| {
                name.trim_start_matches("cu").trim_start_matches("hip").replace("Module", "")
            })
            .collect()
    };
    Ok(log.split("begin\n").skip(1).map(calls).collect())
}

fn grids(run: Run) -> Result<Vec<String>> {
    let log = run.env("DOUBLE_LOG", "1").finish()?.passed()?.stderr;
    Ok(log.lines().filter_map(|line| line.strip_prefix("grid ")).map(String::from).collect())
}

#[test]
fn a_warm_launch_on_resident_data_is_one_launch_and_one_wait() -> Result<()> {
    for double in Double::BOTH {
        assert_eq!(
            marked_calls(scene(double, "resident")?)?,
            [["LaunchKernel", "StreamSynchronize"]; 2]
        );
    }
    Ok(())
}

#[test]
fn a_warm_region_that_copies_and_reduces_waits_once_and_allocates_nothing() -> Result<()> {
    let (up, down) = ("MemcpyHtoDAsync", "MemcpyDtoHAsync");
    for double in Double::BOTH {
        let expected = [[up, up, up, "LaunchKernel", down, down, "StreamSynchronize"]];
        assert_eq!(marked_calls(scene(double, "mapping")?)?, expected);
    }
    Ok(())
}

#[test]
fn scenes_that_check_themselves_pass() -> Result<()> {
    for double in Double::BOTH {
        for name in ["nested", "many_rows", "kinds", "shared", "forked"] {
            scene(double, name)?.finish()?.passed()?;
        }
    }
    Ok(())
}

#[test]
fn nowait_regions_overlap_even_on_one_input_and_each_prints_once() -> Result<()> {
    for double in Double::BOTH {
        let output = printed(scene(double, "overlap")?.env("DOUBLE_OVERLAP", "3"))?;
        let mut lines: Vec<&str> = output.lines().collect();
        lines.sort_unstable();
        assert_eq!(lines, ["ok", "part 0", "part 1", "part 2"]);
    }
    Ok(())
}

#[test]
fn sixty_four_nowait_regions_on_four_devices_are_all_in_flight_at_once() -> Result<()> {
    for double in Double::BOTH {
        scene(double, "in_flight")?.env("DOUBLE_OVERLAP", "64").finish()?.passed()?;
    }
    Ok(())
}

#[test]
fn a_nowait_region_ends_before_its_task_does_with_or_without_libomps_helpers() -> Result<()> {
    let region = place_of("drivers/scenes.c", "the region that fails later")?;
    for helpers in ["1", "0"] {
        let with = |run: Run| run.env("LIBOMP_USE_HIDDEN_HELPER_TASK", helpers);
        let chained = with(scene(Double::Cuda, "chained")?).env("DOUBLE_LOG", "1");
        { chained }.finish()?.passed()?.said(&["call cuStreamQuery"])?;
        with(scene(Double::Cuda, "in_flight")?).finish()?.passed()?;
        with(with_bitcode(Double::Cuda, "drivers/private-objects.cpp")?).finish()?.passed()?;
        stops(with(scene(Double::Cuda, "late_fault")?), &[&region, "assertion `absent`"])?;
    }
    Ok(())
}

#[test]
fn a_copy_between_devices_does_not_pass_through_the_host() -> Result<()> {
    for double in Double::BOTH {
        let calls = marked_calls(scene(double, "peers")?)?.concat();
        let count = |part: &str| calls.iter().filter(|call| call.contains(part)).count();
        assert_eq!(
            [count("MemcpyPeer"), count("EnablePeerAccess"), count("DtoH")],
            [2, 1, 0],
            "{calls:?}"
        );
    }
    Ok(())
}

#[test]
fn interop_lends_the_context_and_a_stream_that_it_waits_for() -> Result<()> {
    for double in Double::BOTH {
        let expected = double.pick("2 cuda_driver 11 nvidia 1\nok\n", "5 hip 1 amd 1\nok\n");
        assert_eq!(printed(scene(double, "interop")?)?, expected);
    }
    Ok(())
}

#[test]
fn a_full_device_gives_up_its_pool_and_then_names_the_variable() -> Result<()> {
    for double in Double::BOTH {
        let small =
            |name: &str| scene(double, name).map(|run| run.env("DOUBLE_MEMORY", "134217728"));
        small("tight")?.env("LIBOMPTARGET_HEAP_SIZE", "130023424").finish()?.passed()?;
        stops(small("too_much")?, &["no memory left for `huge", &error(double, "OUT_OF_MEMORY")])?;
    }
    Ok(())
}

#[test]
fn a_grid_follows_the_trips_the_environment_the_clauses_and_the_kernels_limit() -> Result<()> {
    let grid = |blocks: u32, threads: u32| format!("[{blocks}, 1, 1] [{threads}, 1, 1] 0");
    for double in Double::BOTH {
        let run = || scene(double, "grids");
        assert_eq!(grids(run()?)?, [double.pick(grid(32, 32), grid(8, 128)), grid(3, 96)]);
        let set = run()?.env("OMP_NUM_TEAMS", "5").env("OMP_TEAMS_THREAD_LIMIT", "70");
        assert_eq!(grids(set)?, [grid(5, 70), grid(3, 96)]);
        assert_eq!(grids(run()?.env("DOUBLE_MAX_THREADS", "64"))?[1], grid(3, 64));
        stops(
            scene(double, "too_much_shared")?,
            &["at most 65536 bytes of dynamic shared memory"],
        )?;
    }
    Ok(())
}

#[test]
fn only_an_apu_maps_in_place_unless_the_program_requires_it() -> Result<()> {
    for double in Double::BOTH {
        let paging = double.pick("sm_80", "gfx90a:sramecc+:xnack+");
        let with = |run: Run, sharing: &str| {
            run.env("DOUBLE_SHARING", sharing).env("DOUBLE_DEVICES", paging)
        };
        assert_eq!(printed(with(scene(double, "sharing")?, "apu"))?, "in place\nok\n");
        assert_eq!(printed(with(scene(double, "sharing")?, "pages"))?, "copied\nok\n");
        with(with_bitcode(double, "drivers/unified.c")?, "pages").finish()?.passed()?;
        stops(
            with_bitcode(double, "drivers/unified.c")?,
            &["the device lacks unified_shared_memory"],
        )?;
    }
    let without_xnack = scene(Double::Hip, "sharing")?.env("DOUBLE_SHARING", "apu");
    assert_eq!(printed(without_xnack)?, "copied\nok\n");
    Ok(())
}

#[test]
fn a_fault_gives_the_kernels_line_the_regions_and_the_drivers_error() -> Result<()> {
    let assertion = place_of("drivers/scenes.c", "assert(value")?;
    let region = place_of("drivers/scenes.c", "the faulty region")?;
    for double in Double::BOTH {
        stops(scene(double, "fault")?, &[&assertion, &region, &error(double, "LAUNCH_FAILED")])?;
    }
    stops(scene(Double::Hip, "fault")?.env("DOUBLE_ABORTS", "1"), &[&assertion, "value++ == 0"])
        .map(drop)
}

#[test]
fn after_the_driver_has_shut_down_a_free_is_quiet_and_a_launch_says_why() -> Result<()> {
    for double in Double::BOTH {
        let late = |name: &str| scene(double, name).map(|run| run.env("DOUBLE_SHUTS_DOWN", "1"));
        assert_eq!(late("late_free")?.finish()?.passed()?.stderr, "");
        stops(late("late_launch")?, &[&error(double, "DEINITIALIZED")])?;
    }
    Ok(())
}

#[test]
fn the_host_cannot_read_a_doubles_memory() -> Result<()> {
    const SIGSEGV: i32 = 11;
    assert_eq!(scene(Double::Cuda, "peek")?.finish()?.status.signal(), Some(SIGSEGV));
    Ok(())
}

#[test]
fn a_gpu_that_is_not_used_gets_no_context() -> Result<()> {
    let log = scene(Double::Cuda, "nested")?.env("DOUBLE_LOG", "1").finish()?.passed()?.stderr;
    assert_eq!(log.matches("PrimaryCtxRetain").count(), 1);
    Ok(())
}

#[test]
fn hidden_devices_are_left_out_and_the_variable_is_named_when_none_is_left() -> Result<()> {
    for (double, variable) in [
        (Double::Cuda, "CUDA_VISIBLE_DEVICES"),
        (Double::Hip, "HIP_VISIBLE_DEVICES"),
        (Double::Hip, "ROCR_VISIBLE_DEVICES"),
    ] {
        let list = |value: &str| {
            printed(offramp()?.with_double(double)?.env(variable, value).args(["devices"]))
        };
        let listing = list("3,1")?;
        let names: Vec<&str> =
            listing.lines().filter_map(|line| Some(line.split_once("Double ")?.1)).collect();
        assert_eq!(names, ["3", "1"], "{listing}");
        let listing = list("-1")?;
        assert!(listing.contains(&error(double, "NO_DEVICE")), "{listing}");
        assert!(listing.contains(&format!("{variable} is `-1`")), "{listing}");
    }
    Ok(())
}
