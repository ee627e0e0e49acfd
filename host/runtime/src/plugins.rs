//! Finding plugins and opening their tables. Nothing here starts one.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::os::unix::Library as SharedLibrary;
use offramp_core::image::{Format, Image};
use offramp_core::registry::Library;
use offramp_plugin::table::{self, Description, Table};
use offramp_plugin::{Driver, Failure};

use crate::config::Config;
use crate::event::Event;
use crate::gate::Gate;
use crate::lock;

const FILE_PREFIX: &str = "libofframp_plugin_";
const FILE_SUFFIX: &str = ".so";

/// Plugins that are used only when they are named, since their devices stand in for others.
const ONLY_WHEN_NAMED: [&str; 3] = ["isolated", "legacy", "sim"];

/// Plugins whose files are opened only once some image is not for the CPU. Opening both would add a
/// tenth to the start of every program.
const ONLY_FOR_GPU_CODE: [&str; 2] = ["amdgpu", "cuda"];

pub(crate) struct Plugin {
    pub(crate) name: String,
    /// The table, or why there is none, unless its file has not been opened yet.
    pub(crate) driver: OnceLock<Result<Driver, String>>,
    put_off: Option<Source>,
    pub(crate) started: Gate<Result<Vec<Candidate>, Failure>>,
}

impl Plugin {
    /// The table, if it is open and usable.
    pub(crate) fn usable(&self) -> Option<&Driver> {
        self.driver.get()?.as_ref().ok()
    }

    /// Opens a file that was put off, unless `library` has only code for the CPU. Threads that race
    /// here each ask the loader, since waiting for one another could deadlock.
    pub(crate) fn open_for(&self, library: Option<&Library>, tell: impl Fn(Event<'_>)) {
        let is_for_cpu =
            |image: &Image| image.format() == Format::Native || image.machine() == libc::EM_X86_64;
        if let (Some(source), None) = (&self.put_off, self.driver.get())
            && !library.is_some_and(|library| library.images.iter().all(is_for_cpu))
        {
            let driver = open(&self.name, source);
            report_opening(&self.name, &driver, tell);
            self.driver.get_or_init(|| driver);
        }
    }
}

fn report_opening(name: &str, driver: &Result<Driver, String>, tell: impl Fn(Event<'_>)) {
    match driver {
        Ok(_) => tell(Event::Progress(format_args!("plugin {name} is open"))),
        Err(why) => tell(Event::Progress(format_args!("plugin {name} is skipped: {why}"))),
    }
}

/// A device of a started plugin. It gets a number once it is open.
pub(crate) struct Candidate {
    pub(crate) index: i32,
    pub(crate) description: Result<Description, Failure>,
    /// A plugin may know more of a device once it is open, so this is its description again.
    pub(crate) opened: Gate<Result<Description, Failure>>,
}

/// An image as the plugin table has it.
pub(crate) fn view(image: &Image) -> table::Image<'_> {
    let (format, machine) = (image.format() as u32, image.machine().into());
    table::Image { bytes: image.bytes().into(), format, machine }
}

enum Source {
    Linked(&'static Table),
    File(PathBuf),
}

impl Config {
    /// The names of all the plugins that could be selected.
    pub fn plugin_names(&self) -> Vec<String> {
        sources(self).into_iter().map(|(name, _)| name).collect()
    }
}

fn sources(config: &Config) -> Vec<(String, Source)> {
    let tell = |event: Event<'_>| config.observer.inspect(|observer| observer.observe(event));
    let linked = config.linked_plugins.iter();
    let mut sources: Vec<(String, Source)> =
        linked.map(|(name, table)| (name.clone(), Source::Linked(table))).collect();
    for folder in &config.plugin_folders {
        // A relative folder would let the working directory choose what code runs.
        let listing = if folder.is_absolute() {
            files_in(folder).map_err(|cause| cause.to_string())
        } else {
            Err("it is not an absolute path".into())
        };
        match listing {
            Ok(files) => {
                sources.extend(files.into_iter().map(|(name, at)| (name, Source::File(at))))
            }
            Err(cause) => {
                tell(Event::Warning(format_args!(
                    "the plugin folder {} is ignored: {cause}",
                    folder.display()
                )));
            }
        }
    }
    sources
}

/// The plugins that `config` selects, including those that cannot be used.
pub(crate) fn discover(config: &Config) -> Vec<Plugin> {
    let tell = |event: Event<'_>| config.observer.inspect(|observer| observer.observe(event));
    let sources = sources(config);
    let found = sources.iter().map(|(name, _)| name.as_str());
    let names: Vec<&str> = match &config.selection {
        Some(selection) => selection.iter().map(String::as_str).collect(),
        None => found.clone().filter(|name| !ONLY_WHEN_NAMED.contains(name)).collect(),
    };
    let mut plugins: Vec<Plugin> = Vec::new();
    for name in names {
        if plugins.iter().any(|plugin| plugin.name == name) {
            continue;
        }
        let started = Gate::default();
        let driver = match sources.iter().find(|(found, _)| found == name) {
            Some((_, Source::File(path))) if ONLY_FOR_GPU_CODE.contains(&name) => {
                let (driver, put_off) = (OnceLock::new(), Some(Source::File(path.clone())));
                plugins.push(Plugin { name: name.into(), driver, put_off, started });
                continue;
            }
            Some((_, source)) => open(name, source),
            None => {
                let known = found.clone().collect::<Vec<&str>>().join(", ");
                tell(Event::Warning(format_args!(
                    "OFFRAMP_DEVICES names `{name}`, which is not among the plugins found: {known}"
                )));
                Err(format!("no plugin folder has {FILE_PREFIX}{name}{FILE_SUFFIX}"))
            }
        };
        report_opening(name, &driver, |event| _ = tell(event));
        plugins.push(Plugin { name: name.into(), driver: driver.into(), put_off: None, started });
    }
    plugins
}

/// The plugins in `folder`, by name.
fn files_in(folder: &Path) -> std::io::Result<Vec<(String, PathBuf)>> {
    let mut files: Vec<(String, PathBuf)> = Vec::new();
    for entry in folder.read_dir()? {
        let file = entry?.file_name();
        let name = file.to_str().and_then(|file| file.strip_prefix(FILE_PREFIX));
        if let Some(name) = name.and_then(|name| name.strip_suffix(FILE_SUFFIX)) {
            files.push((name.into(), folder.join(&file)));
        }
    }
    files.sort();
    Ok(files)
}

fn open(name: &str, source: &Source) -> Result<Driver, String> {
    lock::debug_assert_none_held();
    let table: *const Table = match source {
        Source::Linked(table) => *table,
        // SAFETY: the user installed the file as a plugin, so its constructors are trusted and its
        // entry point has this signature. It is never unloaded.
        Source::File(path) => unsafe {
            let flags = libc::RTLD_NOW | libc::RTLD_LOCAL | libc::RTLD_NODELETE;
            let library = SharedLibrary::open(Some(path), flags).map_err(|why| why.to_string())?;
            let symbol = format!("offramp_plugin_{name}");
            let entry = library.get::<unsafe extern "C" fn() -> *const Table>(symbol.as_bytes());
            entry.map_err(|_| format!("{} lacks the function `{symbol}`", path.display()))?()
        },
    };
    // SAFETY: the table is a trusted plugin's, which stays loaded.
    unsafe { Driver::new(table) }.map_err(|why| why.to_string())
}
