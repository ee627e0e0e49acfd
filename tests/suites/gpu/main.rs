//! The JIT, its cache, the simulator, the plugins for real GPUs and `offramp flags`. Most sources are in
//! `programs/gpu-tools/`.

mod cache;
mod cached_runs;
mod code;
mod drivers;
mod fixtures;
mod flags;
mod jit;
mod limits;
mod linking;
mod progress;
mod simulator;
mod thread_loops;
