//! Loading code from memory.

use std::ffi::{CString, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::StatVfsMountFlags;

use super::scope;
use crate::fork::PerProcess;
use crate::guarded::GuardedFile;
use crate::process::file_size_limit;
use crate::sync::Mutex;
use crate::{clock, environment};

/// A debugger reads an image through its descriptor, so this many stay open. Later images give
/// theirs up, so that thousands of libraries fit under the usual limit of 1,024.
const DESCRIPTOR_BUDGET: usize = 64;

static OPEN_DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

/// A shared object's file that exists only in memory.
#[derive(Debug)]
pub struct MemoryFile {
    path: CString,
    /// Closed early when the budget is spent; the loader knows the object by its path from then on.
    file: Mutex<Option<GuardedFile<File>>>,
}

impl MemoryFile {
    /// A file with these contents, which `/proc` lists as `name`.
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, String> {
        Self::create(name, bytes).map_err(|cause| format!("cannot make a file in memory: {cause}"))
    }

    fn create(name: &str, bytes: &[u8]) -> std::io::Result<Self> {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        let in_memory = || rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC);
        let file: File = file_for_perf(name).map_or_else(|| in_memory().map(File::from), Ok)?;
        let file: GuardedFile<File> = GuardedFile::low(file)?;
        if bytes.len() as u64 > file_size_limit() {
            return Err(std::io::Error::other("it is larger than `ulimit -f` allows"));
        }
        file.unchecked().write_all(bytes)?;

        // The loader matches paths before files, and descriptors are reused, so each path is spelled
        // differently. Each plugin has its own counter, whose address sets its paths apart.
        let serial: usize = SERIAL.fetch_add(1, Ordering::Relaxed);
        let owner: usize = (&raw const SERIAL).addr() >> 12;
        let spelling = format!("{}{}", spell(serial, 1), spell(owner, 9));
        let path = CString::new(format!(
            "/proc/{}/fd/{spelling}{}",
            listed_pid()?,
            file.unchecked().as_raw_fd()
        ))?;
        OPEN_DESCRIPTORS.fetch_add(1, Ordering::Relaxed);
        Ok(Self { path, file: Mutex::new(Some(file)) })
    }

    /// Loads the object with its symbols private. A second call gives the same copy.
    ///
    /// # Safety
    /// The object's constructors run.
    pub unsafe fn load(&self) -> Result<SharedObject, String> {
        // SAFETY: the caller's promise.
        let handle = unsafe { scope::open(Some(&self.path), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        let handle: NonNull<c_void> = handle.map_err(|reason| {
            let prefix = format!("{}: ", self.path.to_string_lossy());
            reason.strip_prefix(&prefix).unwrap_or(&reason).to_owned()
        })?;

        let mut link_map: *const usize = ptr::null();
        // SAFETY: the link map, which starts with the load address, lives as long as the handle.
        let base: Option<usize> = unsafe {
            libc::dlinfo(handle.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
            link_map.as_ref().copied()
        };
        let base: usize = base.ok_or("the loader does not say where it put the image")?;

        if OPEN_DESCRIPTORS.load(Ordering::Relaxed) > DESCRIPTOR_BUDGET {
            self.close();
        }
        Ok(SharedObject { handle, base })
    }

    fn close(&self) {
        if let Some(mut file) = self.file.try_lock()
            && file.take().is_some()
        {
            OPEN_DESCRIPTORS.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// A lasting file, if the process runs under `perf`, which reads symbols only after it has ended.
fn file_for_perf(name: &str) -> Option<File> {
    let folder: PathBuf = environment::path("PERF_BUILDID_DIR")?.join("offramp");
    std::fs::create_dir_all(&folder).ok()?;
    if rustix::fs::statvfs(&folder).ok()?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return None;
    }
    File::create_new(folder.join(format!("{name}-{}-{}.so", std::process::id(), clock::now()))).ok()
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
    static LISTED: PerProcess<u32> = PerProcess::new();
    let read = || {
        let link = std::fs::read_link("/proc/self").map_err(|why| {
            std::io::Error::other(format!(
                "Offramp loads device code through /proc, which must be mounted: {why}"
            ))
        });
        link?.to_string_lossy().parse().map_err(std::io::Error::other)
    };
    LISTED.get_or_try_init(read).copied()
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
