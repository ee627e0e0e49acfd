//! Who decides where a device's blocks go.

use std::ops::Range;

use offramp_core::check::Placement;

/// Hands out a device's addresses, and touches no memory.
pub trait Allocator: Send {
    /// The pages that kernels may always use. Any others are open only while they hold a guarded block.
    fn always_open(&self) -> Range<usize>;

    /// A block that `is_shared` with the host must have pages of its own.
    fn allocate(&mut self, size: usize, is_shared: bool) -> Option<Placement>;

    /// Gives nothing if no block starts at `address`.
    fn release(&mut self, address: usize) -> Option<Released>;
}

/// Makes the allocator for these addresses, whose blocks may total `capacity` bytes.
pub type MakeAllocator = fn(addresses: Range<usize>, capacity: usize) -> Box<dyn Allocator>;

/// What freeing a block leaves to do.
pub struct Released {
    pub placement: Placement,
    pub was_shared: bool,
    /// Whether its pages should go back to the system.
    pub discards: bool,
}
