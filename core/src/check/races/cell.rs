//! The accesses that are remembered of some bytes, and which of them a new one races with.

use super::{Order, SyncScope};

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    /// Whether it stores.
    pub writes: bool,
    /// Among which threads it is atomic, if it is.
    pub atomic: Option<SyncScope>,
}

impl Touch {
    /// A plain load.
    pub const READ: Self = Self { writes: false, atomic: None };
    /// A plain store.
    pub const WRITE: Self = Self { writes: true, atomic: None };
}

/// One access. From the top it has its epoch, thread, [`Touch`] and site. Zero is no access.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(pub u64);

impl Stamp {
    /// Sites are numbered below this.
    pub const SITES: u32 = 1 << 19;
    const WRITES: u64 = 1 << 19;
    const ATOMIC: u64 = 1 << 20;
    const IN_TEAM: u64 = 1 << 21;
    const THREAD_SHIFT: u32 = 22;
    pub(super) const THREADS: u32 = 1 << 10;

    #[inline]
    pub(super) fn at(epoch: u32, thread: u32) -> Self {
        Self(u64::from(epoch) << 32 | u64::from(thread % Self::THREADS) << Self::THREAD_SHIFT)
    }

    #[inline]
    pub(super) fn with(self, touch: Touch, site: u32) -> Self {
        let atomic: u64 = match touch.atomic {
            None => 0,
            Some(SyncScope::Team) => Self::ATOMIC | Self::IN_TEAM,
            Some(SyncScope::Device) => Self::ATOMIC,
        };
        let writes: u64 = if touch.writes { Self::WRITES } else { 0 };
        Self(self.0 | atomic | writes | u64::from(site % Self::SITES))
    }

    /// When it was made.
    #[inline]
    pub fn epoch(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The thread's number in its team.
    #[inline]
    pub fn thread(self) -> u32 {
        self.0 as u32 >> Self::THREAD_SHIFT
    }

    /// The caller's number for the instruction.
    pub fn site(self) -> u32 {
        self.0 as u32 % Self::SITES
    }

    /// What it did.
    #[inline]
    pub fn touch(self) -> Touch {
        let scope = if self.0 & Self::IN_TEAM != 0 { SyncScope::Team } else { SyncScope::Device };
        Touch {
            writes: self.0 & Self::WRITES != 0,
            atomic: (self.0 & Self::ATOMIC != 0).then_some(scope),
        }
    }
}

/// The last write to some bytes, and the one other access that a later one is likeliest to race with.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell {
    /// The write.
    pub write: Stamp,
    /// A read, or an atomic write that came after a plain one.
    pub other: Stamp,
}

impl Cell {
    /// Records a plain access, if it takes no search to see that it races with nothing.
    #[inline(always)]
    pub fn try_touch(&mut self, order: &Order, touch: Touch, site: u32) -> bool {
        if !order.is_plainly_before(self.write) {
            return false;
        }
        let stamp: Stamp = order.now().with(touch, site);
        if touch.writes {
            let is_free: bool = order.is_plainly_before(self.other);
            if is_free {
                *self = Self { write: stamp, other: Stamp(0) };
            }
            return is_free;
        }

        if self.other.touch().writes {
            return false;
        }
        if order.is_plainly_before(self.other) || order.has_released_since(self.other) {
            self.other = stamp;
        }
        true
    }

    /// Records any access, and gives an earlier one that it races with. Those that `is_known` to race
    /// with it are passed over, which spares the longest searches.
    pub fn touch(
        &mut self,
        order: &mut Order,
        touch: Touch,
        site: u32,
        is_known: impl Fn(Stamp) -> bool,
    ) -> Option<Stamp> {
        let mut races = |earlier: &Stamp| {
            let are_atomic: bool = match (earlier.touch().atomic, touch.atomic) {
                (Some(SyncScope::Device), Some(SyncScope::Device)) => true,
                (Some(_), Some(_)) => order.is_of_this_team(*earlier),
                _ => false,
            };
            (touch.writes || earlier.touch().writes)
                && !are_atomic
                && !order.is_plainly_before(*earlier)
                && !is_known(*earlier)
                && !order.is_before(*earlier)
        };
        let rival: Option<Stamp> = [self.write, self.other].into_iter().find(|it| races(it));
        self.remember(order, order.now().with(touch, site));
        rival
    }

    /// A plain access can race with more than an atomic one, and so is not given up for it.
    fn remember(&mut self, order: &Order, stamp: Stamp) {
        let Touch { writes, atomic } = stamp.touch();
        let is_precious = |old: Stamp| {
            atomic.is_some() && old.touch().atomic.is_none() && !order.is_before_the_kernel(old)
        };
        let is_spent = |old: Stamp| order.is_plainly_before(old) || order.has_released_since(old);

        match (writes, atomic) {
            (true, None) => *self = Self { write: stamp, other: Stamp(0) },
            (true, Some(_)) if !is_precious(self.write) => self.write = stamp,
            (true, Some(_)) => self.other = stamp,
            (false, _) if self.other.touch().writes || is_precious(self.other) => {}
            (false, _) if is_spent(self.other) => self.other = stamp,
            (false, None) if self.other.touch().atomic.is_some() => self.other = stamp,
            (false, _) => {}
        }
    }
}
