//! The CPU device's own OpenMP runtime: teams, parallel regions, loops and reductions.
//!
//! Teams and threads are logical. They run on the launching thread, and on as many more as there are
//! cores to spare, so a kernel with a GPU's clauses costs little more than one without. An image that
//! imports anything which [`symbols`] does not list, such as tasks, is left to libomp.

mod cutoff;
mod dispatch;
mod league;
mod region;
mod static_loops;
pub(crate) mod symbols;
mod task;
mod team;
mod watchdog;
mod workers;

pub(crate) use self::region::{History, TargetRegion};
pub(crate) use self::task::{ImplicitTask, current};
