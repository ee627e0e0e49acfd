//! One device's data environment: which host ranges have a device copy, and OpenMP's rules for
//! counting, copying and attaching them.
//!
//! A construct goes through these calls, each under the caller's lock:
//!
//! 1. [`Table::reserve`] finds or creates entries and counts references. If the plan then has a
//!    [shortfall](Plan::shortfall), the caller unlocks, allocates, and locks again.
//! 2. [`Table::fill`] lists the copies and the kernel's parameters, or [`Table::cancel`] undoes
//!    the reservation.
//! 3. The caller unlocks, runs the [steps](Plan::steps), and calls [`Table::commit`].
//!
//! [`Table::exit`] and [`Table::update`] stand in for the first two. A call that answers
//! [`Progress::Blocked`] or an error has changed nothing.

mod attach;
mod enter;
mod entry;
mod exit;
mod index;
mod item;
mod lease;
mod mapper;
mod plan;
mod pool;
mod strided;
mod table;
mod update;

pub use entry::{Counts, Mapping, Owner};
pub use item::{Label, MapItem, MapType};
pub use lease::Lease;
pub use mapper::expand_mapper;
pub use plan::{Change, Note, Plan, Step};
pub use pool::{BLOCK_ALIGNMENT, Block, Pool};
pub use strided::{Dimension, Runs};
pub use table::Table;

use crate::HostRange;

/// Whether a call took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress {
    /// The plan is ready.
    Planned,
    /// Another construct is copying an entry that this one needs. Try again after its commit.
    Blocked,
}

/// Whether the device can use the host's memory in place of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Every mapped item gets a copy.
    Copies,
    /// Only items with the `close` modifier get a copy.
    Unified,
}

/// Which construct is ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The region that this plan entered, with the same items.
    Region,
    /// A construct of its own, such as `target exit data`.
    Standalone,
}

/// A request that OpenMP does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MapError {
    /// Part of the range is mapped already, and part is not.
    #[error("{requested} overlaps {}, which is already mapped", existing.range)]
    Overlaps {
        /// The range that was asked for.
        requested: HostRange,
        /// Its name.
        label: Label,
        /// The mapping in its way.
        existing: Mapping,
    },
    /// The `present` modifier named a range that is not mapped.
    #[error("{requested} has the present modifier, but is not mapped")]
    Absent {
        /// The range that was asked for.
        requested: HostRange,
        /// Its name.
        label: Label,
    },
    /// The range was not made by `omp_target_associate_ptr`.
    #[error("{} has no association", requested.start())]
    NotAssociated {
        /// The range that was asked for.
        requested: HostRange,
    },
    /// A region with the `ompx_hold` modifier still uses the range.
    #[error("{} is held by a region that has not ended", existing.range)]
    Held {
        /// The mapping that is held.
        existing: Mapping,
    },
}
