//! What exact checking knows of each byte that a kernel can reach, and of each value that it loads.

/// The bits of one byte's state. With none set, no kernel may touch the byte.
pub mod state {
    /// It is part of a live object.
    pub const OPEN: u8 = 1;
    /// Nothing has given it a value.
    pub const UNFILLED: u8 = 2;
    /// The host has changed its own copy to another value since the last copy.
    pub const STALE: u8 = 4;
    /// A kernel has written it since the last copy, and since the host's last change.
    pub const DIRTY: u8 = 8;
    /// It cannot race: it is one thread's, or constant, or the device runtime's.
    pub const QUIET: u8 = 16;
    /// It is a variable of a thread or a team, and ends with the kernel.
    pub const LOCAL: u8 = 32;
    /// It has a copy on the host that is meant to agree with it.
    pub const TWIN: u8 = 64;
    /// It may only be read.
    pub const CONSTANT: u8 = 128;
}

use self::state::{DIRTY, STALE, TWIN, UNFILLED};

/// A byte's state after a kernel has stored a value in it.
#[inline]
pub fn after_store(state: u8, is_filled: bool) -> u8 {
    state & !(UNFILLED | STALE) | DIRTY | if is_filled { 0 } else { UNFILLED }
}

/// Takes in what the host has done to its copy of some bytes since they were `seen`.
///
/// A change makes a byte stale only while it differs from the device's, so a value that the host sets
/// and then restores is harmless again.
pub fn follow_host(states: &mut [u8], seen: &mut [u8], host: &[u8], device: &[u8]) {
    for (((state, seen), &host), &device) in states.iter_mut().zip(seen).zip(host).zip(device) {
        if *seen != host {
            let is_stale: bool = host != device && *state & (TWIN | UNFILLED) == TWIN;
            *state = *state & !(STALE | DIRTY) | if is_stale { STALE } else { 0 };
            *seen = host;
        }
    }
}

/// Travels beside a value in a kernel, and says whether it came from unfilled bytes, and from which.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taint(pub u64);

/// What storing a tainted value amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    /// The bytes count as filled.
    Filled,
    /// It is only a copy, so the bytes are as unfilled as their source.
    Unfilled,
    /// It is a use of the value.
    Used,
}

impl Taint {
    /// Without this the other bits mean nothing.
    pub const SET: u64 = 1;
    /// Only some of the loaded bytes were unfilled, as when a struct with padding moves as an integer.
    pub const PARTIAL: u64 = 2;
    /// The value is the result of arithmetic on what was loaded.
    pub const COMPUTED: u64 = 4;
    /// The bytes were [local](state::LOCAL).
    pub const LOCAL: u64 = 8;
    /// The detail is an offset in the variable that the site names, and not the checker's own index.
    pub const NAMED: u64 = 16;
    /// Where the load's site is.
    pub const SITE_SHIFT: u64 = 8;
    /// Where the detail is.
    pub const DETAIL_SHIFT: u64 = 32;

    /// The taint of a load at `site`.
    pub fn new(flags: u64, site: u32, detail: u32) -> Self {
        let place = u64::from(site) << Self::SITE_SHIFT | u64::from(detail) << Self::DETAIL_SHIFT;
        Self(Self::SET | flags | place)
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    /// The site of the load.
    pub fn site(self) -> u32 {
        self.0 as u32 >> Self::SITE_SHIFT
    }

    /// See [`Taint::NAMED`].
    pub fn detail(self) -> u32 {
        (self.0 >> Self::DETAIL_SHIFT) as u32
    }

    /// Compilers move unset variables about, into a region's arguments for one. So a plain copy is a use
    /// only if the program wrote it (it is not `is_generated`), and one end outlives the kernel.
    pub fn stored(self, to_local: bool, is_generated: bool) -> Stored {
        match self {
            _ if !self.has(Self::SET) => Stored::Filled,
            _ if self.has(Self::COMPUTED) => Stored::Used,
            _ if self.has(Self::PARTIAL) => Stored::Filled,
            _ if is_generated || to_local && self.has(Self::LOCAL) => Stored::Unfilled,
            _ => Stored::Used,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::state::OPEN;
    use super::*;

    #[test]
    fn a_byte_is_stale_while_the_hosts_change_differs_from_the_device() {
        let (mut states, mut seen) =
            ([OPEN | TWIN, OPEN | TWIN, OPEN | TWIN | UNFILLED, OPEN], [1; 4]);
        let mut stale_after = |host: [u8; 4]| {
            follow_host(&mut states, &mut seen, &host, &[1, 2, 1, 1]);
            states.map(|state| state & STALE != 0)
        };
        assert_eq!(stale_after([1; 4]), [false; 4]);
        assert_eq!(stale_after([2; 4]), [true, false, false, false]);
        assert_eq!(stale_after([2; 4]), [true, false, false, false]);
        assert_eq!(stale_after([1; 4]), [false, true, false, false]);
    }

    #[test]
    fn a_store_ends_staleness_and_fills() {
        assert_eq!(after_store(OPEN | STALE | UNFILLED, true), OPEN | DIRTY);
        assert_eq!(after_store(OPEN, false), OPEN | DIRTY | UNFILLED);
    }

    #[test]
    fn a_copy_is_a_use_only_where_the_program_means_it() {
        let stored =
            |flags, to_local, is_generated| Taint::new(flags, 7, 9).stored(to_local, is_generated);
        assert_eq!(Taint(Taint::COMPUTED).stored(false, false), Stored::Filled);
        assert_eq!(stored(Taint::COMPUTED | Taint::LOCAL, true, true), Stored::Used);
        assert_eq!(stored(Taint::PARTIAL, false, false), Stored::Filled);
        assert_eq!(stored(Taint::LOCAL, true, false), Stored::Unfilled);
        assert_eq!(stored(Taint::LOCAL, false, false), Stored::Used);
        assert_eq!(stored(0, true, false), Stored::Used);
        assert_eq!(stored(0, false, true), Stored::Unfilled);
        assert_eq!((Taint::new(31, 7, 9).site(), Taint::new(31, 7, 9).detail()), (7, 9));
    }
}
