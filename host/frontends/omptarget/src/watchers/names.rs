//! What profiles and traces call a variable, a line and a kernel.
//!
//! Reading a name is slow, and its library may be closed before the report. So each is read once,
//! and kept for as long as the process lives.

use hashbrown::{HashMap, HashSet};
use offramp_core::HostAddr;
use offramp_core::mapping::Label;
use offramp_runtime::internal::LoadedObject;

use crate::calls::Site;
use crate::global;
use crate::source::Source;
use crate::watchers::per_process::PerProcess;

pub(crate) const UNNAMED: &str = "(unnamed)";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Variable(usize),
    Line(HostAddr, HostAddr),
    Symbol(HostAddr),
    Kernel(HostAddr),
}

#[derive(Default)]
struct Names {
    known: HashMap<Key, &'static str>,
    texts: HashSet<&'static str>,
}

static NAMES: PerProcess<Names> = PerProcess::new();

fn cached(key: Key, read: impl FnOnce() -> Option<String>) -> &'static str {
    if let Some(name) = NAMES.lock().known.get(&key) {
        return name;
    }
    let Some(text) = read() else { return UNNAMED };
    let mut names = NAMES.lock();
    let name: &'static str = names.texts.get(&*text).copied().unwrap_or_else(|| text.leak());
    names.texts.insert(name);
    names.known.insert(key, name);
    name
}

/// The addresses of a library that has gone may come back with other meanings.
pub(crate) fn forget_addresses() {
    NAMES.lock().known.clear();
}

pub(crate) fn forked() {
    NAMES.abandon();
}

pub(crate) fn variable(label: Label) -> &'static str {
    cached(Key::Variable(label.0), || Source::of_item(label).name.or_else(|| Some(UNNAMED.into())))
}

/// `file:line`, or else `object+offset`.
pub(crate) fn line(site: Site) -> &'static str {
    let caller = site.caller.address();
    cached(Key::Line(site.location, caller), || {
        let line: Option<String> = Source::at(site.location).line();
        line.or_else(|| Some(line_of_call(caller).unwrap_or_else(|| caller.to_string())))
    })
}

/// For a routine, or a region of flang's, which pass no location.
fn line_of_call(caller: HostAddr) -> Option<String> {
    let object = LoadedObject::holding(caller)?;
    let path = object.path().canonicalize().ok()?;
    // The return address may be the first of the next line.
    let offset = caller.0.wrapping_sub(object.bias + 1);
    // Reading the lines takes another process, so it is not tried in vain.
    let folder = global::get().lib.as_ref().filter(|_| object.has_line_table(&path));
    let line = folder.and_then(|lib| {
        offramp_isolation::locate_in_file(&lib.join("offramp"), &[(&path, offset)])
    });
    line.or_else(|| Some(format!("{}+{offset:#x}", path.file_name()?.display())))
}

pub(crate) fn program() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_name().map_or_else(|| "program".into(), |name| name.display().to_string())
}

/// The whole symbol of the site's kernel.
pub(crate) fn symbol(site: Site) -> &'static str {
    cached(Key::Symbol(site.kernel), || global::runtime().kernel_name(site.kernel))
}

/// The site's kernel, as `function_l17`.
pub(crate) fn kernel(site: Site) -> &'static str {
    cached(Key::Kernel(site.kernel), || {
        let symbol = Some(symbol(site)).filter(|&symbol| symbol != UNNAMED)?;
        // Two ids of the source file follow the prefix.
        let short = (symbol.strip_prefix("__omp_offloading_"))
            .and_then(|rest| rest.splitn(3, '_').nth(2))
            .unwrap_or(symbol);
        Some(match (Source::at(site.location).name, short.rsplit_once("_l")) {
            (Some(function), Some((_, line))) if short.starts_with("_Z") => {
                format!("{function}_l{line}")
            }
            _ => short.into(),
        })
    })
}
