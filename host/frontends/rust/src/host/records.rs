//! The program's kernels, and the libraries that the registry knows them as.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::{ptr, slice};

use offramp_core::image::{Image, container};
use offramp_core::mapping::Label;
use offramp_core::registry::{EntryKind, Identity, Library, OffloadEntry};
use offramp_core::{HostAddr, HostRange};
use offramp_kernel::place;
use offramp_kernel::signature::Signature;

/// The offload containers that `offramp-build` has linked into one crate.
#[repr(C)]
pub struct Images {
    start: *const u8,
    len: usize,
    signatures: *const u8,
    signatures_len: usize,
}

// SAFETY: it points at constant bytes.
unsafe impl Sync for Images {}

impl Images {
    /// A line for each kernel of each vendor's image: the triple, the path and the signature's text.
    pub(crate) fn signatures(&self) -> &str {
        // SAFETY: the build gave the text's own start and length.
        let text: &[u8] = unsafe { slice::from_raw_parts(self.signatures, self.signatures_len) };
        str::from_utf8(text).unwrap_or_default()
    }
}

/// What `#[kernel]` says of one kernel.
pub struct Record {
    /// Its module and name.
    pub path: &'static str,
    /// Its code for the CPU.
    pub entry: place::Entry,
    /// What the host takes its parameters to be.
    pub signature: Signature,
    /// Its crate's GPU images, or why there are none.
    pub images: Result<&'static Images, &'static str>,
}

/// Every kernel in the program. `#[kernel]` puts each in a section whose ends the linker marks.
fn all() -> impl Iterator<Item = &'static Record> {
    type Listed = Option<&'static Record>;
    /// Makes the section exist in a program that has no kernels.
    #[used]
    #[unsafe(link_section = "offramp_kernels")]
    static NONE: Listed = None;
    unsafe extern "C" {
        static __start_offramp_kernels: [u8; 0];
        static __stop_offramp_kernels: [u8; 0];
    }
    let start: *const Listed = (&raw const __start_offramp_kernels).cast();
    let len = ((&raw const __stop_offramp_kernels).addr() - start.addr()) / size_of::<Listed>();
    // SAFETY: the section is an array of these, which nothing changes.
    unsafe { slice::from_raw_parts(start, len) }.iter().flatten().copied()
}

impl Record {
    #[inline]
    pub(crate) fn key(&'static self) -> HostAddr {
        HostAddr::of(ptr::from_ref(self))
    }

    pub(crate) fn crate_name(&self) -> &'static str {
        self.path.split("::").next().unwrap_or_default()
    }
}

/// The program's kernels, by crate.
pub(crate) fn crates() -> Vec<Vec<&'static Record>> {
    let mut crates: BTreeMap<(&str, Option<*const Images>), Vec<&'static Record>> = BTreeMap::new();
    for record in all() {
        let key = (record.crate_name(), record.images.ok().map(ptr::from_ref));
        crates.entry(key).or_default().push(record);
    }
    crates.into_values().collect()
}

/// The library of one crate's kernels, of which there must be some.
pub(crate) fn library(kernels: &[&'static Record]) -> Library {
    let mut images = vec![Image::native(kernels.iter().map(|kernel| kernel.entry as usize))];
    if let Ok(&Images { start, len, .. }) = kernels[0].images {
        // SAFETY: the build gave the section's own start and length.
        let section = unsafe { slice::from_raw_parts(start, len) };
        images.extend(container::split(section).into_iter().flat_map(Image::unpack));
    }
    let mut names: hashbrown::HashSet<String> = hashbrown::HashSet::new();
    let entry = |kernel: &&'static Record| {
        // Functions in one module may each have a kernel of one name inside them.
        let mut name = kernel.path.replace("::", "$");
        if !names.insert(name.clone()) {
            name = format!("{name}.{}", kernel.key());
        }
        OffloadEntry {
            host: HostRange::at(kernel.key()),
            name: CString::new(name).unwrap_or_default(),
            kind: EntryKind::Kernel,
            label: Label::default(),
        }
    };
    Library {
        name: format!("crate {}", kernels[0].crate_name()),
        identity: Identity { entries: kernels[0].key(), image: HostAddr(0) },
        object: None,
        images,
        entries: kernels.iter().map(entry).collect(),
        requirements: None,
    }
}
