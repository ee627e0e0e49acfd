//! What `offramp run --check` preloads, since a runtime is told nothing of a program's heap or its tasks.
//!
//! It stands in front of C's allocator and of libomp's functions for tasks, and passes each call on.

mod blocks;
mod malloc;
mod tasks;

use offramp_system::interposer::Interposer;

#[unsafe(export_name = "offramp_interposer")]
static INTERPOSER: Interposer = Interposer {
    leaves_block: blocks::leaves_block,
    watch: blocks::watch,
    was_freed: blocks::was_freed,
    follow_tasks: tasks::follow,
};
