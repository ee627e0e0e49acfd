//! The objects in this process.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use offramp_core::{HostAddr, HostRange};

use super::scope;
use super::segments::{
    ask_holder, constructor_count, find_object, readable_segments, segment_holding, segments_with,
};

/// The program, or one of its shared libraries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedObject {
    /// The path that it was loaded by. The program's is empty.
    pub name: CString,
    /// What was added to the addresses in its file.
    pub bias: usize,
    /// From its first segment to its last.
    pub range: HostRange,
    /// Its readable segments.
    pub segments: Vec<HostRange>,
    /// How many functions the loader calls to initialise it.
    pub constructors: usize,
}

impl LoadedObject {
    /// The object that holds `address`. This does not take the loader lock.
    pub fn holding(address: HostAddr) -> Option<Self> {
        ask_holder(address, |object| {
            segment_holding(object, address)?;
            Self::of(object)
        })
    }

    /// Every loaded object. This does not take the loader lock.
    pub fn all() -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        find_object(|object| {
            all.extend(Self::of(object));
            None::<()>
        });
        all
    }

    fn of(object: &libc::dl_phdr_info) -> Option<Self> {
        let segments: Vec<HostRange> = readable_segments(object).collect();
        let range = segments.iter().copied().reduce(HostRange::hull)?;
        // SAFETY: the loader's record has a name, which lives as long as the record.
        let name = unsafe { CStr::from_ptr(object.dlpi_name) }.into();
        let bias = object.dlpi_addr as usize;
        Some(Self { name, bias, range, segments, constructors: constructor_count(object) })
    }

    /// Waits for any other thread's `dlopen` or `dlclose`, and says whether the object is still there.
    /// If so it is relocated. Opening it would pin it, but would also run its constructors early.
    pub fn is_settled(&self) -> bool {
        scope::wait_for_loader();
        Self::holding(self.range.start()).as_ref() == Some(self)
    }

    /// Whether `address` is in one of the object's executable segments.
    pub fn is_code(&self, address: HostAddr) -> bool {
        let holds = |object: &libc::dl_phdr_info| {
            segments_with(object, libc::PF_X).any(|it| it.contains(address)).then_some(())
        };
        self.range.contains(address) && ask_holder(address, holds).is_some()
    }

    /// Whether one of the object's variables holds `address`. This does not take the loader lock.
    pub(crate) fn stores(&self, address: HostAddr) -> bool {
        const WORD: usize = size_of::<usize>();
        let is_in = |segment: HostRange| {
            let words = segment.start().0.div_ceil(WORD)..segment.end().0 / WORD;
            // SAFETY: the segment is mapped, and stays so during the callback. Other threads may write it.
            words
                .map(|index| ptr::with_exposed_provenance::<usize>(index * WORD))
                .any(|word| unsafe { word.read_volatile() == address.0 })
        };
        let search = |object: &libc::dl_phdr_info| {
            segment_holding(object, self.range.start())?;
            Some(segments_with(object, libc::PF_W).any(is_in))
        };
        ask_holder(self.range.start(), search) == Some(true)
    }

    /// Whether the object seems to import or export `name`. Linkers put such names in the first segment,
    /// which this searches. It does not take the loader lock.
    pub fn mentions(&self, name: &str) -> bool {
        let Some(&first) = self.segments.first() else { return false };
        let search = |object: &libc::dl_phdr_info| {
            segment_holding(object, first.start()).filter(|segment| *segment == first)?;
            let start = ptr::with_exposed_provenance(first.start().0);
            // SAFETY: the segment is readable, and cannot be unmapped during this callback.
            let found =
                unsafe { libc::memmem(start, first.len(), name.as_ptr().cast(), name.len()) };
            Some(!found.is_null())
        };
        ask_holder(first.start(), search).unwrap_or(false)
    }

    /// A path that opens the object's file, unless that has been replaced.
    pub fn path(&self) -> &Path {
        let name = OsStr::from_bytes(self.name.to_bytes());
        Path::new(if name.is_empty() { OsStr::new("/proc/self/exe") } else { name })
    }

    /// What to call it in messages.
    pub fn title(&self) -> String {
        if self.name.is_empty() { "the program".into() } else { self.name.to_string_lossy().into() }
    }

    /// What the host's copy of this object gets when it imports `name`.
    pub fn binding(object: Option<&Self>, name: &CStr) -> Option<HostAddr> {
        Self::symbol_of(object.map_or(c"", |object| &object.name), name)
    }

    /// The address of `name` in the global scope, or else in `library` if that is loaded. This takes the
    /// loader lock.
    pub fn symbol_of(library: &CStr, name: &CStr) -> Option<HostAddr> {
        let look_in = |library: Option<&CStr>| {
            let address = scope::with_loaded(library, |scope| scope.symbol(name))??;
            Some(HostAddr::of(address.as_ptr()))
        };
        look_in(None).or_else(|| look_in(Some(Some(library).filter(|it| !it.is_empty())?)))
    }

    /// Puts the object's symbols in the global scope, though it came in with an `RTLD_LOCAL` module. It
    /// then stays loaded. This takes the loader lock.
    pub fn make_global(&self) {
        scope::reopen(Some(&self.name), libc::RTLD_GLOBAL);
    }
}

/// Whether `address` is in the program itself, and not in a library. This does not take the loader lock.
pub fn is_in_program(address: HostAddr) -> bool {
    find_object(|program| Some(segment_holding(program, address).is_some())).unwrap_or(false)
}

/// How many objects the process has loaded and unloaded so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoaderCounts {
    /// Never falls.
    pub loads: u64,
    /// Never falls.
    pub unloads: u64,
}

impl LoaderCounts {
    /// This does not take the loader lock.
    pub fn now() -> Self {
        find_object(|first| Some(Self { loads: first.dlpi_adds, unloads: first.dlpi_subs }))
            .unwrap_or_default()
    }
}

/// The C string at `address`, if a loaded object holds it. Names outlive their library in the
/// mapping table, so they are only read this way.
pub fn read_constant_string(address: HostAddr) -> Option<String> {
    ask_holder(address, |object| {
        let len = segment_holding(object, address)?.end().0 - address.0;
        // SAFETY: the range lies in a readable segment, which cannot be unmapped during this
        // callback, and `strnlen` stays inside it.
        let bytes = unsafe {
            let start = ptr::with_exposed_provenance::<u8>(address.0);
            slice::from_raw_parts(start, libc::strnlen(start.cast(), len))
        };
        Some(String::from_utf8_lossy(bytes).into_owned())
    })
}

/// A copy of `range`, if one segment of a loaded object holds it.
pub fn read_constant(range: HostRange) -> Option<Vec<u8>> {
    ask_holder(range.start(), |object| {
        segment_holding(object, range.start()).filter(|segment| segment.covers(range))?;
        let start = ptr::with_exposed_provenance::<u8>(range.start().0);
        // SAFETY: the range lies in a readable segment, which cannot be unmapped during this callback.
        Some(unsafe { slice::from_raw_parts(start, range.len()) }.into())
    })
}
