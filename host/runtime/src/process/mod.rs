//! Questions to the system's loader about the objects in this process.

mod index;
mod sections;

use std::ffi::{CStr, CString, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard, mpsc};
use std::time::Duration;
use std::{ptr, slice};

use offramp_core::{HostAddr, HostRange};
use offramp_system::loader;

use self::index::Found;
use crate::lock;

/// Held while a thread reads the loader's list. glibc locks the list meanwhile, and the child of a
/// `fork` would inherit that lock with no thread to release it.
static READERS: RwLock<()> = RwLock::new(());

/// Keeps other threads out of the loader's list.
pub(crate) fn exclude_readers() -> RwLockWriteGuard<'static, ()> {
    READERS.write().unwrap_or_else(PoisonError::into_inner)
}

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
    pub(crate) fn all() -> Vec<Self> {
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
        let (bias, constructors) = (object.dlpi_addr as usize, constructor_count(object));
        Some(Self { name, bias, range, segments, constructors })
    }

    /// Waits for any other thread's `dlopen` or `dlclose`, and says whether the object is still there.
    /// If so it is relocated. Opening it would pin it, but would also run its constructors early.
    pub(crate) fn is_settled(&self) -> bool {
        lock::debug_assert_none_held();
        let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `dladdr` takes any address, and only writes the record.
        unsafe { libc::dladdr(ptr::without_provenance(self.range.start().0), found.as_mut_ptr()) };
        Self::holding(self.range.start()).as_ref() == Some(self)
    }

    /// Whether `address` is in one of the object's executable segments.
    pub(crate) fn is_code(&self, address: HostAddr) -> bool {
        let holds = |object: &libc::dl_phdr_info| {
            segments_with(object, libc::PF_X).any(|it| it.contains(address)).then_some(())
        };
        self.range.contains(address) && ask_holder(address, holds).is_some()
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
    pub(crate) fn binding(object: Option<&Self>, name: &CStr) -> Option<HostAddr> {
        Self::symbol_of(object.map_or(c"", |object| &object.name), name)
    }

    /// The address of `name` in the global scope, or else in `library` if that is loaded.
    pub(crate) fn symbol_of(library: &CStr, name: &CStr) -> Option<HostAddr> {
        lock::debug_assert_none_held();
        let look_in = |path: *const libc::c_char| {
            // SAFETY: with RTLD_NOLOAD nothing new is loaded, and the handle is closed once.
            unsafe {
                let handle = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                let address = ptr::NonNull::new(handle).map(|_| libc::dlsym(handle, name.as_ptr()));
                if !handle.is_null() {
                    libc::dlclose(handle);
                }
                // A failure must not show in the program's own next `dlerror`.
                libc::dlerror();
                address.filter(|address| !address.is_null()).map(|address| HostAddr::of(address))
            }
        };
        look_in(ptr::null())
            .or_else(|| look_in(Some(library).filter(|it| !it.is_empty())?.as_ptr()))
    }
}

/// How many objects the process has loaded and unloaded so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LoaderCounts {
    pub(crate) loads: u64,
    pub(crate) unloads: u64,
}

impl LoaderCounts {
    pub(crate) fn now() -> Self {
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

/// Whether this thread seems to hold the loader lock: it can take it, and a new thread then cannot
/// within `patience`.
pub(crate) fn may_hold_loader_lock(patience: Duration) -> bool {
    let take_lock = || {
        let mut found = MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: `dladdr` takes any address, and only writes the record.
        unsafe { libc::dladdr(ptr::null(), found.as_mut_ptr()) }
    };
    take_lock();
    let (taken, news) = mpsc::channel();
    let probe = std::thread::Builder::new().spawn(move || taken.send(take_lock()));
    probe.is_err() || news.recv_timeout(patience).is_err()
}

/// A copy of `range`, if one segment of a loaded object holds it.
pub(crate) fn read_constant(range: HostRange) -> Option<Vec<u8>> {
    ask_holder(range.start(), |object| {
        segment_holding(object, range.start()).filter(|segment| segment.covers(range))?;
        let start = ptr::with_exposed_provenance::<u8>(range.start().0);
        // SAFETY: the range lies in a readable segment, which cannot be unmapped during this callback.
        Some(unsafe { slice::from_raw_parts(start, range.len()) }.into())
    })
}

fn headers(object: &libc::dl_phdr_info) -> &[libc::Elf64_Phdr] {
    // SAFETY: the loader's record points to this many program headers.
    unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) }
}

fn constructor_count(object: &libc::dl_phdr_info) -> usize {
    const DT_INIT_ARRAYSZ: usize = 27;
    let Some(dynamic) = headers(object).iter().find(|header| header.p_type == libc::PT_DYNAMIC)
    else {
        return 0;
    };
    let start =
        ptr::with_exposed_provenance(object.dlpi_addr.wrapping_add(dynamic.p_vaddr) as usize);
    // SAFETY: the dynamic segment is loaded, and is an array of tags and values.
    let tags: &[[usize; 2]] =
        unsafe { slice::from_raw_parts(start, dynamic.p_memsz as usize / size_of::<[usize; 2]>()) };
    tags.iter()
        .find(|[tag, _]| *tag == DT_INIT_ARRAYSZ)
        .map_or(0, |[_, bytes]| bytes / size_of::<usize>())
}

fn readable_segments(object: &libc::dl_phdr_info) -> impl Iterator<Item = HostRange> {
    segments_with(object, libc::PF_R)
}

fn segments_with(object: &libc::dl_phdr_info, access: u32) -> impl Iterator<Item = HostRange> {
    let allows = move |header: &&libc::Elf64_Phdr| {
        header.p_type == libc::PT_LOAD && header.p_flags & access != 0
    };
    headers(object).iter().filter(allows).filter_map(|header| {
        let start = HostAddr(object.dlpi_addr.wrapping_add(header.p_vaddr) as usize);
        HostRange::new(start, header.p_memsz as usize).ok()
    })
}

fn segment_holding(object: &libc::dl_phdr_info, address: HostAddr) -> Option<HostRange> {
    // Most objects are ruled out without a look at their headers, which are seldom in the cache.
    if address.0 < object.dlpi_addr as usize {
        return None;
    }
    readable_segments(object).find(|segment| segment.contains(address))
}

/// What `ask` answers for the object that holds `address`. It may be asked about others too.
fn ask_holder<T>(
    address: HostAddr,
    mut ask: impl FnMut(&libc::dl_phdr_info) -> Option<T>,
) -> Option<T> {
    let mut is_first = true;
    let settled = find_object(|object| {
        if let Some(answer) = ask(object) {
            return Some(Some(answer));
        }
        // SAFETY: no object can be unloaded during this callback.
        match std::mem::take(&mut is_first).then(|| unsafe { index::find(address) })? {
            Found::Object(holder) => Some(ask(&holder)),
            Found::Nothing => Some(None),
            Found::Unknown => None,
        }
    });
    settled.flatten()
}

/// [`loader::find_object`], kept apart from a `fork`.
fn find_object<T>(ask: impl FnMut(&libc::dl_phdr_info) -> Option<T>) -> Option<T> {
    lock::debug_assert_none_held();
    let _reading = READERS.read();
    loader::find_object(ask)
}
