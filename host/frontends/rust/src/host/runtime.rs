//! The `Runtime` value: which plugins it has, and which device suits the program.

use std::ffi::{c_char, c_int};
use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Once};

use hashbrown::HashMap;
use offramp_core::HostAddr;
use offramp_core::registry::{Identity, LibraryId};
use offramp_plugin::table::Table;
use offramp_runtime::internal::{self as engine, Config, MAX_DEVICES, PluginSource};
use offramp_system::stderr;

use super::{records, tools};
use crate::{Device, Error, Result};

/// Lets the program be its own JIT. It runs before the constructors that have no priority.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static SERVE_AS_JIT: unsafe extern "C" fn(c_int, *const *const c_char) =
    offramp_compiler::embedded::constructor;

/// How `offramp-build` starts its reason when it lacks the tools.
const NOT_BUILT: &str = "no GPU images were built";

/// The program's kernels, and the devices that can run them.
///
/// A clone is the same runtime, and any number of threads may use it. It lasts as long as any device,
/// buffer or module that came from it.
///
/// ```
/// for device in offramp::Runtime::new().devices() {
///     println!("{}: {} ({})", device.plugin(), device.name(), device.arch());
/// }
/// ```
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) engine: engine::Runtime,
    /// Each kernel's handle on each device, or 0 until its first launch there.
    pub(crate) handles: HashMap<HostAddr, Box<[AtomicUsize; MAX_DEVICES]>>,
    crates: Vec<(LibraryId, Identity)>,
    /// Why each crate that has no GPU images has none.
    lacks: Vec<String>,
    /// Whether the program is meant for GPUs: some crate has images, or has tried to build them.
    wants_gpu: bool,
}

impl Runtime {
    /// A runtime with the plugins that `OFFRAMP_DEVICES` names, or else `cuda`, `amdgpu` and `cpu`.
    /// A plugin that has no driver or no device is left out.
    pub fn new() -> Self {
        Self::linking(Config::from_environment(None))
    }

    /// A runtime with these plugins, whatever `OFFRAMP_DEVICES` says. Besides the usual three there is
    /// `sim`, which runs GPU images on the CPU.
    ///
    /// ```
    /// let device = offramp::Runtime::with_plugins(&["cpu"]).best_device()?;
    /// assert_eq!(device.plugin(), "cpu");
    /// # Ok::<(), offramp::Error>(())
    /// ```
    pub fn with_plugins(names: &[&str]) -> Self {
        let selection = Some(names.iter().map(|name| name.trim().to_lowercase()).collect());
        Self::linking(Config { selection, ..Config::from_environment(None) })
    }

    fn linking(config: Config) -> Self {
        let plugins: [(&str, &'static Table); 4] = [
            ("cuda", offramp_plugin_cuda::offramp_plugin_cuda()),
            ("amdgpu", offramp_plugin_amdgpu::offramp_plugin_amdgpu()),
            ("cpu", offramp_plugin_cpu::offramp_plugin_cpu()),
            ("sim", offramp_plugin_sim::offramp_plugin_sim()),
        ];
        let linked_plugins =
            plugins.map(|(name, table)| (name.into(), PluginSource::Table(table))).into();
        Self::from_config(&Config { linked_plugins, ..config })
    }

    /// Not a stable interface: it lets Offramp's own command use an installation's plugins.
    #[doc(hidden)]
    pub fn from_config(config: &Config) -> Self {
        let mut config: Config = config.clone();
        tools::add_to(&mut config);
        let engine = engine::Runtime::new(&config);
        let mut shared = Shared {
            engine,
            handles: HashMap::new(),
            crates: Vec::new(),
            lacks: Vec::new(),
            wants_gpu: false,
        };

        for kernels in records::crates() {
            let library = records::library(&kernels);
            if let Err(why) = kernels[0].images {
                shared.lacks.push(format!("{} runs only on the CPU: {why}", library.name));
            }
            shared.wants_gpu |=
                kernels[0].images.err().is_none_or(|why| why.starts_with(NOT_BUILT));
            let identity = library.identity;
            // SAFETY: the images are the program's own. Only a `requires` clause could make it fail.
            shared
                .crates
                .extend(unsafe { shared.engine.register(library) }.map(|id| (id, identity)));
            let unknown = || Box::new([const { AtomicUsize::new(0) }; MAX_DEVICES]);
            shared.handles.extend(kernels.iter().map(|kernel| (kernel.key(), unknown())));
        }
        Self(Arc::new(shared))
    }

    /// Every device of its plugins, GPUs first, whether or not the program has code for it.
    pub fn devices(&self) -> Vec<Device> {
        self.0.engine.start_all();
        self.started()
    }

    fn started(&self) -> Vec<Device> {
        let mut devices: Vec<Device> =
            self.0.engine.devices().map(|it| Device::new(self, it)).collect();
        devices.sort_by_key(|device| !device.is_gpu());
        devices
    }

    /// The first device that can run all the program's kernels, or failing that the most. GPUs go first.
    ///
    /// If the program is built for GPUs and has to pass one over for the CPU, it warns once and says why.
    pub fn best_device(&self) -> Result<Device> {
        if self.0.crates.is_empty() {
            return self.devices().into_iter().next().ok_or_else(|| self.no_device());
        }
        let best =
            self.best_for(&self.0.crates.iter().map(|&(id, _)| id).collect::<Vec<LibraryId>>())?;
        if self.0.wants_gpu && best.plugin() == "cpu" {
            self.warn_of_idle_gpu();
        }
        Ok(best)
    }

    fn warn_of_idle_gpu(&self) {
        static WARNED: Once = Once::new();
        let Some(gpu) = self.devices().into_iter().find(Device::is_gpu) else { return };
        let (plugin, index) = gpu.engine().origin();
        let start: String = format!("{plugin} device {index} declines ");
        let refusals = self.0.engine.explain(None).into_iter().filter(|it| it.starts_with(&start));
        let reasons: Vec<String> = self.0.lacks.iter().cloned().chain(refusals).collect();
        WARNED.call_once(|| {
            stderr::warn(format_args!(
                "kernels run on the CPU and not on {gpu:?}: {}",
                reasons.join("; ")
            ));
        });
    }

    pub(crate) fn best_for(&self, libraries: &[LibraryId]) -> Result<Device> {
        let misses = |device: &Device| {
            libraries.iter().filter(|&&id| !self.0.engine.can_run(device.engine(), id)).count()
        };
        let best = self.started().into_iter().min_by_key(misses);
        best.filter(|device| misses(device) < libraries.len()).ok_or_else(|| self.no_device())
    }

    fn no_device(&self) -> Error {
        let reasons: Vec<String> = self.0.engine.explain(None);
        Error::NoDevice(
            self.0.lacks.iter().cloned().chain(reasons).collect::<Vec<String>>().join("\n"),
        )
    }
}

impl Default for Runtime {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("devices", &self.started()).finish()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.crates.iter().for_each(|&(_, identity)| self.engine.unregister(identity));
        // A device that fails now has no one left to tell.
        self.engine.devices().for_each(|device| drop(device.trim()));
    }
}
