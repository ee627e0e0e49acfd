//! The table in which a compiler lists a library's kernels, variables and requirements.

use alloc::ffi::CString;
use alloc::vec::Vec;

use crate::mapping::Label;
use crate::registry::{EntryKind, OffloadEntry, Requirements};
use crate::{HostAddr, HostRange};

/// Up to clang 19, a record has the host address, the name, the size, and then 32 bits each of flags
/// and data.
const OLD_SIZE: usize = 32;

/// Later, it has a zero word; the version, model and flags; the same three words; the data; and a spare.
const NEW_SIZE: usize = 56;

const OPENMP_MODEL: u16 = 1;

const CONSTRUCTOR: u32 = 0x02;
const DESTRUCTOR: u32 = 0x04;
const INDIRECT_FUNCTION: u32 = 0x08;
const REQUIRES: u32 = 0x10;
const VIRTUAL_TABLE: u32 = 0x20;

/// What a table says about OpenMP.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EntryTable {
    /// Its kernels and variables, each labelled with the address of its name.
    pub entries: Vec<OffloadEntry>,
    /// What the library requires, or `None` if it has no construct that could care.
    pub requirements: Option<Requirements>,
}

/// Two files of one library have different `requires` directives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Disagreement(pub Requirements, pub Requirements);

struct RawEntry {
    address: usize,
    name: usize,
    size: usize,
    flags: u32,
    data: u32,
}

fn words<const N: usize>(record: &[u8]) -> [u64; N] {
    core::array::from_fn(|index| u64::from_le_bytes(record.as_chunks().0[index]))
}

fn records(table: &[u8]) -> Vec<RawEntry> {
    let record = |[address, name, size]: [u64; 3], flags: u64, data: u64| RawEntry {
        address: address as usize,
        name: name as usize,
        size: size as usize,
        flags: flags as u32,
        data: data as u32,
    };

    let new = table.chunks_exact(NEW_SIZE).map(words::<6>);
    // An old `requires` record starts with a zero word too, so that alone does not tell.
    if table.len().is_multiple_of(NEW_SIZE) && new.clone().all(|it| it[0] == 0 && it[1] as u16 == 1)
    {
        let of_openmp = new.filter(|it| (it[1] >> 16) as u16 == OPENMP_MODEL);
        return of_openmp
            .map(|[_, kind, address, name, size, data]| {
                record([address, name, size], kind >> 32, data)
            })
            .collect();
    }

    let old = table.chunks_exact(OLD_SIZE).map(words::<4>);
    old.map(|[address, name, size, last]| record([address, name, size], last, last >> 32)).collect()
}

impl EntryTable {
    /// Reads a relocated table of either layout. `name_at` gives the string at an address.
    pub fn read(table: &[u8], name_at: impl Fn(usize) -> CString) -> Result<Self, Disagreement> {
        let mut read = Self::default();
        for record in records(table) {
            if record.flags & REQUIRES != 0 {
                let stated = Requirements::from_bits(record.data.into());
                let first = *read.requirements.get_or_insert(stated);
                if first != stated {
                    return Err(Disagreement(first, stated));
                }
            } else if record.address != 0 && record.name != 0 {
                read.entries.extend(record.entry(name_at(record.name)));
            }
        }

        // A file with no `requires` directive says nothing, but its regions rely on having copies.
        if read.entries.iter().any(|entry| entry.kind == EntryKind::Kernel) {
            read.requirements.get_or_insert_default();
        }
        Ok(read)
    }
}

impl RawEntry {
    fn entry(&self, name: CString) -> Option<OffloadEntry> {
        let has = |flag: u32| self.flags & flag != 0;
        let (kind, len) = match self.size {
            // A function may be shorter than the pointer whose size its entry states.
            _ if has(INDIRECT_FUNCTION) => (EntryKind::Indirect, 1),
            size if has(VIRTUAL_TABLE) => (EntryKind::Indirect, size),
            0 if has(CONSTRUCTOR) => (EntryKind::Constructor, 0),
            0 if has(DESTRUCTOR) => (EntryKind::Destructor, 0),
            0 => (EntryKind::Kernel, 0),
            size if name.to_bytes().ends_with(b"_decl_tgt_ref_ptr") => (EntryKind::Reference, size),
            size => (EntryKind::Variable, size),
        };
        let host = HostRange::new(HostAddr(self.address), len).ok()?;
        Some(OffloadEntry { host, name, kind, label: Label(self.name) })
    }
}
