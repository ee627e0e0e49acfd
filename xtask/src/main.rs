//! `cargo xtask`.

use anyhow::Result;
use clap::Parser;
use xtask::dist::Profile;
use xtask::{bench, checks, demo, device, dist, kit, package, setup};

/// Builds, tests and measures Offramp. Each task installs the packages that it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build target/dist/{bin,lib,include}
    Dist,
    /// Build target/package/offramp-VERSION-TARGET.tar.gz
    Package,
    /// Build the GPU runtime for nvptx64 and amdgcn
    BuildDevice,
    /// Run a heat-equation solver on Offramp and on LLVM's runtime
    Demo,
    /// Run every check, or only the tests whose names contain FILTER
    Test { filter: Option<String> },
    /// Compare with LLVM's runtime and run the criterion benchmarks, or only the named scenarios
    Bench {
        scenarios: Vec<String>,
        /// How many times each runtime runs each scenario
        #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
        rounds: u16,
    },
    /// Build target/gpu-kit, which tests and times Offramp on a machine with a GPU
    GpuKit {
        /// The GPUs to build for, such as sm_90 or gfx942. NVIDIA's also serve the later ones of their generation
        #[arg(long, value_delimiter = ',', default_value = "sm_80,sm_90")]
        arch: Vec<String>,
    },
    /// Fuzz every parser, or only the named ones
    Fuzz {
        parsers: Vec<String>,
        /// How long each one runs
        #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Run threads that map, launch, load and unload, and check that nothing grows
    Soak {
        /// How long they run
        #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// Install all that the tests need, and do nothing else
    SetUp,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Dist => dist::build(Profile::Release),
        Task::Package => package::run(),
        Task::BuildDevice => device::build(),
        Task::Demo => demo::run(),
        Task::Test { filter } => checks::run(filter.as_deref()),
        Task::Bench { scenarios, rounds } => bench::run(&scenarios, rounds.into()),
        Task::GpuKit { arch } => kit::build(&arch),
        Task::Fuzz { parsers, seconds } => xtask::fuzz::run(&parsers, seconds),
        Task::Soak { seconds } => xtask::soak::run(seconds),
        Task::SetUp => setup::for_tests(),
    }
}
