//! Finding races by happens-before, so that a finding does not rest on the schedule.
//!
//! Kernels run one at a time, their teams in order, and a team's threads in turns. One counter, the
//! *epoch*, moves on at each kernel, team, barrier and release. An access is [stamped](Stamp) with the
//! epoch and its thread, a [`Cell`] keeps the stamps of some bytes, and [`Order`] says which stamps
//! happen before the running thread.

mod cell;
mod graph;
mod order;

pub use self::cell::{Cell, Stamp, Touch};
pub use self::order::{Order, SyncScope, TeamBarrier};
