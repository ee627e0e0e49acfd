//! What profiles and traces call a variable, a line and a kernel.
//!
//! Reading a name is slow, and its library may be closed before the report. So each is read once,
//! and kept for as long as the process lives.

use std::ffi::CStr;

use hashbrown::{HashMap, HashSet};
use offramp_core::HostAddr;
use offramp_core::mapping::Label;
use offramp_core::names::{fortran_name, region};
use offramp_diagnostics::{Source, Symbolizer};
use offramp_runtime::internal::{Cause, Event, Location, Runtime, Site, Transfer};
use offramp_system::fork::PerProcess;
use offramp_system::loader::LoadedObject;
use offramp_system::sync::Mutex;

pub(crate) const UNNAMED: &str = "(unnamed)";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum NameKey {
    Variable(usize),
    Line(Location, HostAddr),
    Symbol(HostAddr),
    ShortName(HostAddr),
}

#[derive(Default)]
struct NameCache {
    known: HashMap<NameKey, &'static str>,
    texts: HashSet<&'static str>,
}

impl NameCache {
    fn intern(&mut self, text: &str) -> &'static str {
        let kept: &'static str =
            self.texts.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
        self.texts.insert(kept);
        kept
    }
}

#[derive(Clone, Copy)]
pub(crate) struct KernelNames {
    /// `function_l17` for an OpenMP region, and `crate::function` for a Rust kernel.
    pub(crate) short: &'static str,
    pub(crate) symbol: &'static str,
}

pub(crate) struct Names {
    cache: PerProcess<Mutex<NameCache>>,
    symbolizer: Option<Symbolizer>,
}

impl Names {
    pub(crate) fn new(symbolizer: Option<Symbolizer>) -> Self {
        Self { cache: PerProcess::new(), symbolizer }
    }

    /// The addresses of a library that has gone may come back with other meanings.
    pub(crate) fn follow(&self, event: Event<'_>) {
        if let Event::Registering(_) | Event::Retired(_) = event {
            self.cache.get().lock().known.clear();
        }
    }

    fn cached(&self, key: NameKey, read: impl FnOnce() -> Option<String>) -> &'static str {
        if let Some(name) = self.cache.get().lock().known.get(&key) {
            return name;
        }
        let Some(text) = read() else { return UNNAMED };
        let mut cache = self.cache.get().lock();
        let name: &'static str = cache.intern(&text);
        cache.known.insert(key, name);
        name
    }

    pub(crate) fn variable(&self, label: Label) -> &'static str {
        let read = || {
            let name: String = Source::of_item(label).name.unwrap_or_else(|| UNNAMED.into());
            Some(fortran_name(&name).unwrap_or(name))
        };
        self.cached(NameKey::Variable(label.0), read)
    }

    /// The variable, or the routine.
    pub(crate) fn transfer(&self, transfer: &Transfer<'_>) -> &'static str {
        match transfer.cause {
            Cause::Item(label) => self.variable(label),
            Cause::Routine(routine) => routine,
        }
    }

    /// `file:line`, or else `object+offset`.
    pub(crate) fn line(&self, &Site { location, caller, .. }: &Site) -> &'static str {
        self.cached(NameKey::Line(location, caller), || {
            let line: Option<String> = Source::of_call(location).line();
            Some(line.or_else(|| self.line_of_call(caller)).unwrap_or_else(|| caller.to_string()))
        })
    }

    /// For a routine, or a region of flang's, which pass no location.
    fn line_of_call(&self, caller: HostAddr) -> Option<String> {
        let object = LoadedObject::holding(caller)?;
        let path = object.path().canonicalize().ok()?;
        // The return address may be the first of the next line.
        let offset: usize = caller.0.wrapping_sub(object.bias + 1);

        // Reading the lines takes another process, so it is not tried in vain.
        let symbolizer = self.symbolizer.as_ref().filter(|_| object.has_line_table(&path));
        let line = symbolizer.and_then(|symbolizer| symbolizer.locate(&[(&path, offset)]));
        line.or_else(|| Some(format!("{}+{offset:#x}", path.file_name()?.display())))
    }

    /// The site's kernel. One that no library lists goes by the name that its launch has `given`.
    pub(crate) fn kernel(&self, runtime: &Runtime, site: &Site, given: &CStr) -> KernelNames {
        if site.kernel.0 == 0 {
            let symbol: &'static str = self.cache.get().lock().intern(&given.to_string_lossy());
            return KernelNames { short: symbol, symbol };
        }
        let symbol = self.cached(NameKey::Symbol(site.kernel), || runtime.kernel_name(site.kernel));
        let shorten = || (symbol != UNNAMED).then(|| short_name(symbol, site.location));
        KernelNames { short: self.cached(NameKey::ShortName(site.kernel), shorten), symbol }
    }
}

fn short_name(symbol: &str, location: Location) -> String {
    if let Location::Rust(_) = location {
        return symbol.replace('$', "::");
    }

    let Some((function, line)) = region(symbol) else { return symbol.into() };
    // With `-g`, clang gives a C++ function's name as the source has it, which is shorter.
    let given: Option<String> = Source::of_call(location).name.filter(|_| symbol.contains("__Z"));
    format!("{}_l{line}", given.unwrap_or(function))
}

pub(crate) fn program() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_name().map_or_else(|| "program".into(), |name| name.display().to_string())
}
