//! Host and device addresses, as types that cannot be mixed up.

use core::fmt;

/// An address in the host's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostAddr(pub usize);

/// An address in one device's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceAddr(pub usize);

impl HostAddr {
    /// The address that a pointer holds.
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }

    /// The address `bytes` further on.
    #[must_use]
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl DeviceAddr {
    /// The address `bytes` further on.
    #[must_use]
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

/// A span of host memory that does not wrap around the address space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostRange {
    start: usize,
    end: usize,
}

/// A length that is negative, or runs past the end of the address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} bytes at {start} is not a range of memory", *len as isize)]
pub struct WrappingRange {
    /// Where the range was to start.
    pub start: HostAddr,
    /// The length that was asked for.
    pub len: usize,
}

impl HostRange {
    /// The `len` bytes at `start`.
    #[inline]
    pub fn new(start: HostAddr, len: usize) -> Result<Self, WrappingRange> {
        match start.0.checked_add(len) {
            Some(end) if len <= isize::MAX as usize => Ok(Self { start: start.0, end }),
            _ => Err(WrappingRange { start, len }),
        }
    }

    /// The range of no bytes at `address`.
    pub fn at(address: HostAddr) -> Self {
        Self { start: address.0, end: address.0 }
    }

    /// The first address.
    pub fn start(self) -> HostAddr {
        HostAddr(self.start)
    }

    /// The address after the last.
    pub fn end(self) -> HostAddr {
        HostAddr(self.end)
    }

    /// The number of bytes.
    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// Whether there are no bytes.
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// Whether the byte at `address` is inside.
    pub fn contains(self, address: HostAddr) -> bool {
        self.start <= address.0 && address.0 < self.end
    }

    /// Whether `other` starts inside and does not run past the end.
    pub fn covers(self, other: Self) -> bool {
        self.contains(other.start()) && other.end <= self.end
    }

    /// The bytes that both have, which may be none.
    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        let start = self.start.max(other.start);
        Self { start, end: self.end.min(other.end).max(start) }
    }

    /// The smallest range that has the bytes of both.
    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

impl fmt::Display for HostAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Display for DeviceAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Display for HostRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {}", self.len(), self.start())
    }
}
