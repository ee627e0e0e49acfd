//! What a loaded image needs on any GPU: a handle, its imports, its table of indirect calls, and one
//! run each of its constructors and destructors.

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use offramp_jit::{ImportedVariable, Jit};
use offramp_plugin::Failure;
use offramp_plugin::table::{Load, Role, SymbolKind};
use offramp_system::fork::ForkMutex;
use offramp_system::stderr;

/// Calls `visit` with each name that the bitcode defines or imports.
pub fn list_symbols(
    jit: &Jit,
    bitcode: &[u8],
    mut visit: impl FnMut(&CStr, Role),
) -> Result<(), Failure> {
    let symbols = jit.symbols(bitcode).map_err(Failure::new)?;
    let defined = symbols.defined.into_iter().map(|name| (name, Role::Defined));
    let role = |is_weak: bool| if is_weak { Role::WeakImport } else { Role::Imported };
    let imported = symbols.imported.into_iter().map(|(name, is_weak)| (name, role(is_weak)));
    for (name, role) in defined.chain(imported) {
        visit(&CString::new(name).map_err(Failure::new)?, role);
    }
    Ok(())
}

/// The contents of an image's import table. `find` gives the address of a provider's variable.
pub fn imported_addresses<M>(
    imports: &[ImportedVariable],
    providers: &[&M],
    find: impl Fn(&M, &str) -> Result<Option<usize>, Failure>,
) -> Result<Vec<usize>, Failure> {
    let address = |ImportedVariable { provider, symbol }: &ImportedVariable| {
        let found = providers.get(*provider).map_or(Ok(None), |module| find(module, symbol))?;
        found.ok_or_else(|| Failure::new(format_args!("its provider lacks `{symbol}`")))
    };
    imports.iter().map(address).collect()
}

/// Pairs of a host function and its device version, sorted. `read` gives the word in a global.
pub fn indirect_calls<E>(
    load: &Load<'_>,
    read: impl Fn(&CStr) -> Result<Option<usize>, E>,
) -> Result<Vec<[usize; 2]>, E> {
    let mut calls: Vec<[usize; 2]> = Vec::new();
    for entry in load.entries.get().iter().filter(|entry| entry.kind == SymbolKind::Indirect) {
        if let Some(target) = read(entry.name.get())? {
            // A virtual table may be pointed into at any of its slots.
            let slots = (0..entry.size.max(1)).step_by(size_of::<usize>());
            calls.extend(slots.map(|offset| [entry.host + offset, target.wrapping_add(offset)]));
        }
    }
    calls.sort_unstable();
    Ok(calls)
}

/// Whether an image's constructors and its destructors have run.
#[derive(Default)]
pub struct Lifetime {
    constructed: OnceLock<Result<(), Failure>>,
    is_destructed: AtomicBool,
}

impl Lifetime {
    /// The result of the first caller's `run`.
    pub fn construct(&self, run: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
        self.constructed.get_or_init(run).clone()
    }

    /// Calls `run` if the constructors have run and the destructors have not.
    pub fn destruct(&self, run: impl FnOnce() -> Result<(), Failure>) {
        if self.constructed.get() == Some(&Ok(()))
            && !self.is_destructed.swap(true, Ordering::Relaxed)
            && let Err(why) = run()
        {
            stderr::warn(format_args!("a destructor on the device failed: {why}"));
        }
    }
}

/// A plugin's loaded images. A program that exits never unloads its own, so they are found by library
/// when it unregisters, to run their destructors.
pub struct Modules<M> {
    /// In the order of loading, each with its library.
    listed: ForkMutex<Vec<(u64, Weak<M>)>>,
}

impl<M: Send + Sync + 'static> Default for Modules<M> {
    fn default() -> Self {
        Self { listed: ForkMutex::new() }
    }
}

impl<M: Send + Sync + 'static> Modules<M> {
    /// Keeps the module, and gives its handle.
    pub fn add(&self, library: u64, module: M) -> usize {
        let module = Arc::new(module);
        self.listed.lock().push((library, Arc::downgrade(&module)));
        Arc::into_raw(module).expose_provenance()
    }

    /// # Safety
    /// The handle must come from [`Modules::add`], and not be removed while the result is in use.
    pub unsafe fn get<'a>(handle: usize) -> &'a M {
        // SAFETY: the caller's promise.
        unsafe { &*ptr::with_exposed_provenance::<M>(handle) }
    }

    /// The modules of one library, on all devices.
    pub fn of_library(&self, library: u64) -> Vec<Arc<M>> {
        let listed = self.listed.lock();
        let own = listed.iter().filter(|(owner, _)| *owner == library);
        own.filter_map(|(_, module)| module.upgrade()).collect()
    }

    /// # Safety
    /// The handle must come from [`Modules::add`], and not be used again.
    pub unsafe fn remove(&self, handle: usize) -> Arc<M> {
        self.listed.lock().retain(|(_, module)| module.as_ptr().addr() != handle);
        // SAFETY: the caller's promise.
        unsafe { Arc::from_raw(ptr::with_exposed_provenance::<M>(handle)) }
    }
}
