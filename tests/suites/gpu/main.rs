//! The JIT, its cache, the simulator and `offramp flags`. The sources are in `programs/gpu-tools/`.

mod cache;
mod cached_runs;
mod code;
mod fixtures;
mod flags;
mod jit;
mod simulator;
