//! Finding objects and symbols by name. Everything here takes the loader lock.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::mpsc;
use std::time::Duration;

use crate::sync::debug_assert_no_leaf_held;

/// When a library's imported functions are looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolve {
    /// At the first call of each.
    Lazily,
    /// As it loads, which fails if one is missing.
    Now,
}

/// Where names are looked up: the global scope, or a library that stays loaded and those that it needs.
#[derive(Clone, Copy, Debug)]
pub struct Scope(*mut c_void);

// SAFETY: the handle is never closed, and any thread may look names up in it.
unsafe impl Send for Scope {}
// SAFETY: as for `Send`.
unsafe impl Sync for Scope {}

impl Scope {
    /// What the calling object's own imports are bound to.
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    /// Loads a library for good, with its symbols private. A path with no slash is searched for.
    ///
    /// # Safety
    /// Its constructors run.
    pub unsafe fn open(path: impl AsRef<OsStr>, resolve: Resolve) -> Result<Self, String> {
        let name = CString::new(path.as_ref().as_bytes()).map_err(|why| why.to_string())?;
        // SAFETY: the caller's promise.
        unsafe { Self::open_name(&name, resolve) }
    }

    /// [`open`](Self::open), for a name that is a C string.
    ///
    /// # Safety
    /// Its constructors run.
    pub unsafe fn open_name(name: &CStr, resolve: Resolve) -> Result<Self, String> {
        let when: c_int = match resolve {
            Resolve::Lazily => libc::RTLD_LAZY,
            Resolve::Now => libc::RTLD_NOW,
        };
        // SAFETY: the caller's promise.
        let handle = unsafe { open(Some(name), when | libc::RTLD_LOCAL | libc::RTLD_NODELETE) }?;
        Ok(Self(handle.as_ptr()))
    }

    /// Loads the library `name` for good, into the global scope.
    ///
    /// # Safety
    /// Its constructors run.
    pub unsafe fn add_to_global(name: &CStr) -> Result<(), String> {
        // SAFETY: the caller's promise.
        unsafe { open(Some(name), libc::RTLD_LAZY | libc::RTLD_GLOBAL) }.map(drop)
    }

    /// The library `name` if it is loaded. It then stays so.
    pub fn of_loaded(name: &CStr) -> Option<Self> {
        Some(Self(reopen(Some(name), 0)?.as_ptr()))
    }

    /// The address of `name`.
    pub fn symbol(self, name: &CStr) -> Option<NonNull<c_void>> {
        debug_assert_no_leaf_held();
        // SAFETY: the handle is open, or is the default scope.
        let address = NonNull::new(unsafe { libc::dlsym(self.0, name.as_ptr()) });
        if address.is_none() {
            // A failure must not show in the program's own next `dlerror`.
            take_error();
        }
        address
    }

    /// The function `name`.
    ///
    /// # Safety
    /// `F` must be a pointer to a function of its signature.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: the caller's promise.
        self.symbol(name).map(|address| unsafe { mem::transmute_copy(&address) })
    }
}

/// `dlopen`. With no name it gives the program.
///
/// # Safety
/// Constructors may run.
pub(super) unsafe fn open(name: Option<&CStr>, flags: c_int) -> Result<NonNull<c_void>, String> {
    debug_assert_no_leaf_held();
    // SAFETY: the caller's promise.
    let handle = unsafe { libc::dlopen(name.map_or(ptr::null(), CStr::as_ptr), flags) };
    NonNull::new(handle).ok_or_else(take_error)
}

/// One more reference to an object, if it is loaded.
pub(super) fn reopen(name: Option<&CStr>, flags: c_int) -> Option<NonNull<c_void>> {
    // SAFETY: with RTLD_NOLOAD nothing new is loaded.
    unsafe { open(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD | flags) }.ok()
}

/// What `ask` answers for the scope of an object, if that is loaded. It may be unloaded afterwards.
pub(super) fn with_loaded<T>(name: Option<&CStr>, ask: impl FnOnce(Scope) -> T) -> Option<T> {
    let handle: NonNull<c_void> = reopen(name, 0)?;
    let answer: T = ask(Scope(handle.as_ptr()));
    // SAFETY: this is the reference that was just taken.
    unsafe { libc::dlclose(handle.as_ptr()) };
    Some(answer)
}

fn take_error() -> String {
    // SAFETY: `dlerror` gives this thread's message, or null.
    let reason = unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr())) };
    reason.unwrap_or(c"the loader gave no reason").to_string_lossy().into_owned()
}

fn describe(address: usize) -> Option<libc::Dl_info> {
    debug_assert_no_leaf_held();
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` takes any address, and fills the record or leaves it zero.
    unsafe {
        let is_found = libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr()) != 0;
        is_found.then(|| info.assume_init())
    }
}

/// Takes the loader lock and lets it go, and so waits for any other thread's `dlopen` or `dlclose`.
pub(super) fn wait_for_loader() {
    describe(0);
}

/// The path and first address of the object that holds `address`. The program's path is its `argv[0]`.
pub fn object_at(address: usize) -> Option<(CString, usize)> {
    let info: libc::Dl_info = describe(address).filter(|info| !info.dli_fname.is_null())?;
    // SAFETY: the name is a C string of an object that was loaded a moment ago.
    Some((unsafe { CStr::from_ptr(info.dli_fname) }.into(), info.dli_fbase.addr()))
}

/// The folder that the calling object's file really is in.
pub fn own_folder() -> Option<PathBuf> {
    static ANCHOR: u8 = 0;
    let (path, _) = object_at((&raw const ANCHOR).addr())?;
    Some(Path::new(OsStr::from_bytes(path.to_bytes())).canonicalize().ok()?.parent()?.into())
}

/// The address of `name`, as the object that holds `address` or one that it needs exports it.
pub fn symbol_beside(address: usize, name: &CStr) -> Option<NonNull<c_void>> {
    let (path, _) = object_at(address)?;
    // The program itself cannot be opened by name, but is the default.
    with_loaded(Some(&path), |scope| scope.symbol(name))
        .unwrap_or_else(|| Scope::GLOBAL.symbol(name))
}

/// Whether this thread seems to hold the loader lock: it can take it, and a new thread then cannot
/// within `patience`.
pub fn may_hold_loader_lock(patience: Duration) -> bool {
    wait_for_loader();
    let (taken, news) = mpsc::channel();
    let probe = std::thread::Builder::new().spawn(move || {
        wait_for_loader();
        taken.send(())
    });
    probe.is_err() || news.recv_timeout(patience).is_err()
}
