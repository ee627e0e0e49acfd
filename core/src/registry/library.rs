//! What one program or shared library brings: images, entries and requirements.

use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::image::Image;
use crate::{HostAddr, HostRange};

/// A library's serial number. It is never reused, and its order is that of registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LibraryId(pub u64);

/// What tells one registration from another, and pairs it with its unregistration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The address of the host's entry table.
    pub entries: HostAddr,
    /// The address of the first image.
    pub image: HostAddr,
}

/// What an entry stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A kernel. The host address is only a key.
    Kernel,
    /// A `declare target` variable.
    Variable,
    /// A pointer to a variable that is mapped later, or that stays in unified memory.
    Reference,
    /// A function or virtual table whose device symbol holds a pointer to the device's version.
    Indirect,
    /// A kernel to run once the image is loaded.
    Constructor,
    /// A kernel to run when the library is unregistered.
    Destructor,
}

/// A host address, and the name of its counterpart in the images.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffloadEntry {
    /// The host's bytes; none for a kernel.
    pub host: HostRange,
    /// The symbol's name.
    pub name: CString,
    /// What it stands for.
    pub kind: EntryKind,
    /// The caller's token for the name.
    pub label: crate::mapping::Label,
}

/// The clauses of `requires` that every library in a program must agree on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requirements(u32);

impl Requirements {
    /// The `unified_shared_memory` clause.
    pub const UNIFIED_SHARED_MEMORY: Self = Self(0x8);

    const NAMES: [(u32, &str); 3] =
        [(0x2, "reverse_offload"), (0x4, "unified_address"), (0x8, "unified_shared_memory")];

    /// The requirements in a compiler's bits.
    pub fn from_bits(bits: u64) -> Self {
        Self(bits as u32 & Self::NAMES.iter().fold(0, |all, (bit, _)| all | bit))
    }

    /// Whether all of `other` are required.
    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = Self::NAMES.iter().filter(|(bit, _)| self.0 & bit != 0);
        f.write_str(names.next().map_or("nothing", |(_, name)| name))?;
        names.try_for_each(|(_, name)| write!(f, ", {name}"))
    }
}

/// The device code of one program or shared library.
#[derive(Clone, Debug)]
pub struct Library {
    /// What to call it in messages: its file's path, where it has one.
    pub name: String,
    /// What pairs its registration with its unregistration.
    pub identity: Identity,
    /// The addresses of the loaded ELF object that holds it, if one does.
    pub object: Option<HostRange>,
    /// Its images, for any number of targets.
    pub images: Vec<Image>,
    /// Its kernels and variables.
    pub entries: Vec<OffloadEntry>,
    /// What it requires, or `None` if it has no construct that could care.
    pub requirements: Option<Requirements>,
}

impl Library {
    /// Whether a device needs the image before any construct, not only before its own kernels.
    pub fn has_device_state(&self) -> bool {
        self.entries.iter().any(|entry| entry.kind != EntryKind::Kernel)
    }
}
