//! A library's image and entries, copied into the form that legacy plugins read.

use std::ffi::{CStr, CString};
use std::mem::offset_of;
use std::sync::{Arc, Weak};

use object::elf::{DT_NULL, DT_SYMBOLIC};
use object::read::elf::Dyn;
use offramp_core::image::elf::{ENDIAN, Elf};
use offramp_plugin::table::{Load, SymbolKind};
use offramp_system::arch;

use crate::abi::{LegacyDescriptor, LegacyEntry, LegacyImage, LegacyRange};

/// It owns all that its records point to, since a legacy plugin keeps those pointers.
pub(crate) struct LegacyRecords {
    pub(crate) descriptor: LegacyDescriptor,
    pub(crate) image: LegacyImage,
    entries: Vec<LegacyEntry>,
    names: Vec<CString>,
    _bytes: Vec<u8>,
}

// SAFETY: the pointers aim at the value's own contents, which never change.
unsafe impl Send for LegacyRecords {}
// SAFETY: nothing changes the records once they are made.
unsafe impl Sync for LegacyRecords {}

impl LegacyRecords {
    /// The records stay where they are for as long as the result lives.
    pub(crate) fn new(load: &Load<'_>) -> Arc<Self> {
        let mut bytes: Vec<u8> = load.image.bytes.get().into();
        // LLVM's CPU plugins open images globally, and clang 16 does not link its images to prefer
        // their own symbols, so every device would use the first one's variables.
        if load.image.machine == u32::from(arch::ELF_MACHINE)
            && let Some(offset) = spare_dynamic_tag(&bytes)
        {
            bytes[offset..][..size_of::<u32>()].copy_from_slice(&DT_SYMBOLIC.to_le_bytes());
        }

        let given = load.entries.get();
        let names: Vec<CString> = given.iter().map(|entry| entry.name.get().into()).collect();
        let entries: Vec<LegacyEntry> = (given.iter().zip(&names))
            .map(|(entry, name)| LegacyEntry {
                address: entry.host,
                name: name.as_ptr(),
                size: match entry.kind {
                    SymbolKind::Kernel => 0,
                    SymbolKind::Variable => entry.size,
                    SymbolKind::Indirect => size_of::<usize>(),
                },
                flags_and_data: [0; 2],
            })
            .collect();

        Arc::new_cyclic(|place: &Weak<Self>| Self {
            descriptor: LegacyDescriptor {
                image_count: 1,
                images: place.as_ptr().wrapping_byte_add(offset_of!(Self, image)).cast(),
                entries: LegacyRange::of(&entries),
            },
            image: LegacyImage {
                bytes: LegacyRange::of(&bytes),
                entries: LegacyRange::of(&entries),
            },
            entries,
            names,
            _bytes: bytes,
        })
    }

    /// Each entry's name and size, which is zero for a kernel.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = (&CStr, usize)> {
        self.names.iter().zip(&self.entries).map(|(name, entry)| (name.as_c_str(), entry.size))
    }
}

/// Where the dynamic section's first end marker is, if another follows it.
fn spare_dynamic_tag(image: &[u8]) -> Option<usize> {
    let (tags, _) = Elf::parse(image).ok()?.sections().dynamic(ENDIAN, image).ok()??;
    let mut ends = tags.iter().skip_while(|tag| tag.tag32(ENDIAN) != Some(DT_NULL));
    let (spare, next) = (ends.next()?, ends.next()?);
    let offset: usize = std::ptr::from_ref(spare).addr() - image.as_ptr().addr();
    (next.tag32(ENDIAN) == Some(DT_NULL)).then_some(offset)
}
