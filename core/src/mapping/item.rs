//! The items of a construct's clauses, in the one form that every compiler's are decoded to.

use core::ops::BitOr;

use crate::{HostAddr, HostRange};

/// What to do with an item. The low 16 bits are those that compilers emit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MapType(pub u64);

impl MapType {
    /// Allocate or release only.
    pub const NONE: Self = Self(0);
    /// Copy to the device.
    pub const TO: Self = Self(0x1);
    /// Copy to the host.
    pub const FROM: Self = Self(0x2);
    /// Copy or attach whatever the reference count.
    pub const ALWAYS: Self = Self(0x4);
    /// Drop all dynamic references.
    pub const DELETE: Self = Self(0x8);
    /// Map a pointee, and attach the pointer at `base` to it.
    pub const POINTER_AND_OBJECT: Self = Self(0x10);
    /// Pass the translated base to the kernel.
    pub const PARAMETER: Self = Self(0x20);
    /// Hand the translated base back to the program.
    pub const RETURN: Self = Self(0x40);
    /// Give the region a copy of its own.
    pub const PRIVATE: Self = Self(0x80);
    /// The base is a value, not an address.
    pub const LITERAL: Self = Self(0x100);
    /// The compiler added the item, so a partial mapping satisfies it.
    pub const IMPLICIT: Self = Self(0x200);
    /// Make a copy even under unified shared memory.
    pub const CLOSE: Self = Self(0x400);
    /// It is an error if the item is not mapped.
    pub const PRESENT: Self = Self(0x1000);
    /// Use the second reference count, which `delete` does not clear.
    pub const HOLD: Self = Self(0x2000);
    /// Only attach the pointer or descriptor at `base` to the pointee at the range's start.
    pub const ATTACH: Self = Self(0x4000);
    /// Return null, not the host address, when the item is not mapped.
    pub const NULL_IF_ABSENT: Self = Self(0x8000);
    /// Part of a Fortran descriptor. Deleting it does not delete a variable that holds it.
    pub const DESCRIPTOR: Self = Self(0x1_0000);
    /// An implicit item that may be partly mapped, but not in several pieces.
    pub const ONE_PIECE: Self = Self(0x2_0000);

    /// Whether any bit of `bits` is set.
    #[inline]
    pub fn has(self, bits: Self) -> bool {
        self.0 & bits.0 != 0
    }

    /// This type with `bits` cleared.
    #[must_use]
    pub fn without(self, bits: Self) -> Self {
        Self(self.0 & !bits.0)
    }

    /// Whether the item stands for storage in the device's data environment.
    #[inline]
    pub(super) fn is_storage(self) -> bool {
        !self.has(Self::LITERAL | Self::PRIVATE | Self::ATTACH)
    }

    /// Whether the item is a lambda's capture by reference: a pointer to attach, and no storage.
    pub(super) fn is_capture(self) -> bool {
        self.has(Self::LITERAL) && self.has(Self::POINTER_AND_OBJECT)
    }
}

impl BitOr for MapType {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The caller's token for an item's name. Zero means that it has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

/// One item of a `map`, `to`, `from` or data-sharing clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapItem {
    /// The address that the program indexes from, the address of a pointer to attach, or a value.
    pub base: HostAddr,
    /// The bytes that the clause names.
    pub range: HostRange,
    /// What to do with them.
    pub kind: MapType,
    /// What to call them in messages.
    pub label: Label,
}

impl MapItem {
    /// The address that the item's data is indexed from.
    #[inline]
    pub(super) fn data_base(&self, read_pointer: &impl Fn(HostAddr) -> HostAddr) -> HostAddr {
        if self.kind.is_capture() {
            self.range.start()
        } else if self.kind.has(MapType::POINTER_AND_OBJECT | MapType::ATTACH) {
            read_pointer(self.base)
        } else {
            self.base
        }
    }
}
