//! The system's loader: loading code from memory, and asking what is loaded.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use rustix::process::{Resource, getrlimit};

/// A debugger reads an image through its descriptor, so this many stay open. Later images give
/// theirs up, so that thousands of libraries fit under the usual limit of 1,024.
const DESCRIPTOR_BUDGET: usize = 64;

static OPEN_DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

/// A shared object's file that exists only in memory.
#[derive(Debug)]
pub struct MemoryFile {
    path: CString,
    /// Closed early when the budget is spent; the loader knows the object by its path from then on.
    file: Mutex<Option<File>>,
}

impl MemoryFile {
    /// A file with these contents, which `/proc` lists as `name`.
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, String> {
        Self::create(name, bytes).map_err(|cause| format!("cannot make a file in memory: {cause}"))
    }

    fn create(name: &str, bytes: &[u8]) -> std::io::Result<Self> {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        let mut file = File::from(rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC)?);
        // Writing past `ulimit -f` would kill the program.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes.len() as u64 > limit) {
            return Err(std::io::Error::other("it is larger than `ulimit -f` allows"));
        }
        file.write_all(bytes)?;
        // The loader matches paths before files, and descriptors are reused, so each path is spelled
        // differently. Each plugin has its own counter, whose address sets its paths apart.
        let (serial, owner) =
            (SERIAL.fetch_add(1, Ordering::Relaxed), (&raw const SERIAL).addr() >> 12);
        let spelling = format!("{}{}", spell(serial, 1), spell(owner, 9));
        let path =
            CString::new(format!("/proc/{}/fd/{spelling}{}", listed_pid()?, file.as_raw_fd()))?;
        OPEN_DESCRIPTORS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { path, file: Some(file).into() })
    }

    /// Loads the object with its symbols private. A second call gives the same copy.
    ///
    /// # Safety
    /// The object's constructors run.
    pub unsafe fn load(&self) -> Result<SharedObject, String> {
        // SAFETY: the caller's promise. `dlerror` gives this thread's message, and the link map, which
        // starts with the load address, lives as long as the handle.
        unsafe {
            let handle = libc::dlopen(self.path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            let mut link_map: *const usize = ptr::null();
            if !handle.is_null() {
                libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
            }
            if let (Some(handle), Some(&base)) = (NonNull::new(handle), link_map.as_ref()) {
                if OPEN_DESCRIPTORS.load(Ordering::Relaxed) > DESCRIPTOR_BUDGET {
                    self.close();
                }
                return Ok(SharedObject { handle, base });
            }
            let reason = NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr()));
            let reason = reason.unwrap_or(c"the loader gave no reason").to_string_lossy();
            let prefix = format!("{}: ", self.path.to_string_lossy());
            Err(reason.strip_prefix(&prefix).unwrap_or(&reason).into())
        }
    }

    fn close(&self) {
        if let Ok(mut file) = self.file.try_lock()
            && file.take().is_some()
        {
            OPEN_DESCRIPTORS.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// A path to the same folder, with one component for each hex digit. The lowest comes first, so that the
/// loader tells two paths apart early.
fn spell(number: usize, least_digits: u32) -> String {
    let digits = (usize::BITS - number.leading_zeros()).div_ceil(4).max(least_digits);
    (0..digits)
        .flat_map(|digit| [".", &"////////////////"[..=(number >> (4 * digit)) & 0xF]])
        .collect()
}

/// This process's number in `/proc`, which in a container may not be its `getpid`. To a debugger,
/// `self` would mean the debugger.
fn listed_pid() -> std::io::Result<u32> {
    static OWN_AND_LISTED: AtomicU64 = AtomicU64::new(0);
    let (own, known) = (u64::from(std::process::id()), OWN_AND_LISTED.load(Ordering::Relaxed));
    if known >> 32 == own {
        return Ok(known as u32);
    }
    let listed: u32 = std::fs::read_link("/proc/self")?
        .to_string_lossy()
        .parse()
        .map_err(std::io::Error::other)?;
    OWN_AND_LISTED.store(own << 32 | u64::from(listed), Ordering::Relaxed);
    Ok(listed)
}

impl Drop for MemoryFile {
    fn drop(&mut self) {
        self.close();
    }
}

/// One reference to a loaded object. Dropping the last unloads it.
#[derive(Debug)]
pub struct SharedObject {
    handle: NonNull<c_void>,
    /// What was added to the addresses in its file.
    pub base: usize,
}

// SAFETY: the handle is only closed, which any thread may do.
unsafe impl Send for SharedObject {}
// SAFETY: a shared reference gives only the base.
unsafe impl Sync for SharedObject {}

impl Drop for SharedObject {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { libc::dlclose(self.handle.as_ptr()) };
    }
}

/// The folder that the calling plugin's file is in. This takes the loader lock.
pub fn own_folder() -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` fills the record, and the name lives as long as the plugin.
    let path = unsafe {
        libc::dladdr((&raw const OPEN_DESCRIPTORS).cast(), info.as_mut_ptr());
        CStr::from_ptr(NonNull::new(info.assume_init().dli_fname.cast_mut())?.as_ptr())
    };
    Some(Path::new(OsStr::from_bytes(path.to_bytes())).canonicalize().ok()?.parent()?.into())
}

/// The address of `name`, as the object that holds `address` or one that it needs exports it. This takes
/// the loader lock.
pub fn symbol_beside(address: usize, name: &CStr) -> Option<NonNull<c_void>> {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address, and fills the record or leaves it zero. The handle only adds
    // a reference to a loaded object. The program itself cannot be opened by name, but is the default.
    unsafe {
        libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr());
        let path = NonNull::new(info.assume_init().dli_fname.cast_mut())?;
        let object = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let symbol =
            libc::dlsym(if object.is_null() { libc::RTLD_DEFAULT } else { object }, name.as_ptr());
        if !object.is_null() {
            libc::dlclose(object);
        }
        NonNull::new(symbol)
    }
}

/// The first answer that `ask` gives for a loaded object. It must not call the loader.
/// This does not take the lock that `dlopen` holds while constructors run.
pub fn find_object<T>(mut ask: impl FnMut(&libc::dl_phdr_info) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn step(
        object: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the closure that `find_object` gave it.
        unsafe { (*visit.cast::<Visit<'_>>())(&*object).into() }
    }
    let mut answer: Option<T> = None;
    let mut visit: Visit<'_> = &mut |object| {
        answer = ask(object);
        answer.is_some()
    };
    // SAFETY: `step` expects the closure, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    answer
}
