//! SYCL kernels from AdaptiveCpp's HCF objects.
//!
//! A launch has the JIT lower the kernel to an ordinary image, which is then loaded like any other.

use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashMap;
use offramp_core::hcf::{self, ObjectId, ParameterKind};
use offramp_core::image::Format;
use offramp_core::registry::{LibraryId, Provider, Unit};
use offramp_jit::Jit;
use offramp_jit::sycl::{Destination, Lowered, Lowering, Parameter};

use super::foreign::Body;
use crate::{Argument, Device, Error, Grid, Kernel, Result, Runtime};

/// The value of such a parameter points at a C++ object of AdaptiveCpp's own runtime.
const UNSUPPORTED: &str = "fcall_specialized_config";

/// How many versions of one kernel stay loaded. A `specialized` value may never repeat.
const MAX_VERSIONS: usize = 64;

/// The HCF objects of a module, which are registered for as long as this lives.
#[derive(Debug)]
pub(crate) struct Objects {
    runtime: Runtime,
    units: Vec<Arc<Unit>>,
}

impl Drop for Objects {
    fn drop(&mut self) {
        self.units.iter().for_each(|unit| self.runtime.0.engine.unregister_object(unit.object.id));
    }
}

impl Objects {
    /// Registers the object that `bytes` are, or those that they embed, if there are any.
    pub(crate) fn register(runtime: &Runtime, name: &str, bytes: &[u8]) -> Result<Option<Self>> {
        let is_host_file = Format::of(bytes) == Format::Elf || bytes.starts_with(b"!<arch>\n");
        let found: Vec<hcf::Embedded<'_>> = match () {
            () if is_host_file => hcf::embedded(bytes),
            () if hcf::is_hcf(bytes) => vec![hcf::Embedded { offset: 0, bytes: Ok(bytes) }],
            () => Vec::new(),
        };
        if found.is_empty() {
            return Ok(None);
        }
        runtime.0.engine.find_object_library();
        let mut objects = Self { runtime: runtime.clone(), units: Vec::new() };
        for hcf::Embedded { offset, bytes } in found {
            let place = if is_host_file { format!(" at byte {offset}") } else { String::new() };
            let unit: Arc<Unit> = bytes.and_then(Unit::parse).map_err(|why| {
                Error::Image(format!("{name} has a damaged HCF object{place}: {why}"))
            })?;
            let registered = runtime.0.engine.register_object(&unit);
            registered.map_err(|why| Error::Image(format!("{name} cannot be loaded: {why}")))?;
            objects.units.push(unit);
        }
        Ok(Some(objects))
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub(crate) fn best_device(&self) -> Result<Device> {
        let best = self.runtime.devices().into_iter().find(|it| destination(it).is_ok());
        best.ok_or_else(|| {
            let skipped = self.runtime.0.engine.skipped();
            let lines = skipped.iter().map(|skipped| format!("\n{skipped}"));
            let lines: String = lines.collect();
            Error::NoDevice(format!(
                "SYCL kernels need a device of cpu, cuda, amdgpu or sim{lines}"
            ))
        })
    }

    /// The kernel that only one of the objects has.
    pub(crate) fn kernel(&self, device: &Device, name: &str) -> Result<Sycl> {
        let mut holders: Vec<&Arc<Unit>> =
            self.units.iter().filter(|unit| unit.object.kernel(name).is_some()).collect();
        holders.sort_by_key(|unit| unit.object.id);
        holders.dedup_by_key(|unit| unit.object.id);
        match holders[..] {
            [] => Err(Error::Image(format!("no HCF object of the module has the kernel `{name}`"))),
            [unit] => Sycl::new(device, Arc::clone(unit), name),
            [first, second, ..] => Err(Error::InvalidArgument(format!(
                "HCF objects {} and {} each have a kernel `{name}`; choose with `Device::sycl_kernel`",
                first.object.id, second.object.id
            ))),
        }
    }
}

impl Device {
    /// The SYCL kernel with this symbol in the HCF object with this id.
    ///
    /// The object may be in a [`Module`](crate::Module) of this runtime, or in a library of this process
    /// that registers with `libofframp_acpp.so`, even one whose constructors have not run yet.
    pub fn sycl_kernel(&self, object: u64, name: &str) -> Result<Kernel> {
        let (engine, id) = (&self.runtime.0.engine, ObjectId(object));
        engine.find_object_library();
        let unit: Option<Arc<Unit>> = engine.object(id).or_else(|| {
            engine.scan_for_objects();
            engine.object(id)
        });
        let unit = unit.ok_or_else(|| Error::Image(format!("no HCF object {id} is registered")))?;
        let body = Body::Sycl(Arc::new(Sycl::new(self, unit, name)?));
        Ok(Kernel { name: name.into(), device: self.clone(), body, _module: None })
    }
}

fn destination(device: &Device) -> Result<Destination> {
    Destination::of_device(device.plugin(), &device.arch())
        .ok_or_else(|| Error::Image(format!("{device:?} cannot run SYCL kernels")))
}

/// What one version of a kernel differs from the others in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Version {
    constants: Vec<Option<u64>>,
    providers: Vec<(LibraryId, usize)>,
}

/// A kernel, and the versions of it that are loaded on one device.
pub(crate) struct Sycl {
    unit: Arc<Unit>,
    entry: hcf::Kernel,
    image: usize,
    device: Device,
    destination: Destination,
    versions: Mutex<HashMap<Version, Kernel>>,
}

impl std::fmt::Debug for Sycl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sycl").field(&self.unit.object.id).finish()
    }
}

impl Sycl {
    fn new(device: &Device, unit: Arc<Unit>, name: &str) -> Result<Self> {
        let (object, id) = (&unit.object, unit.object.id);
        let entry: hcf::Kernel = match object.kernel(name) {
            Some(Ok(entry)) => entry.clone(),
            Some(Err(why)) => return Err(Error::Image(format!("in HCF object {id}, {why}"))),
            None => return Err(Error::Image(format!("HCF object {id} has no kernel `{name}`"))),
        };
        if let Some(index) = entry.parameters.iter().position(|it| it.has(UNSUPPORTED)) {
            return Err(Error::Image(format!(
                "parameter {index} of kernel `{name}` is an `{UNSUPPORTED}`, which only AdaptiveCpp's runtime can read"
            )));
        }
        let image: usize = object.bitcode_of(&entry).ok_or_else(|| {
            Error::Image(format!(
                "kernel `{name}` has no image of format `{}`",
                hcf::Image::BITCODE
            ))
        })?;
        let (device, destination) = (device.clone(), destination(device)?);
        Ok(Self { unit, entry, image, device, destination, versions: Mutex::default() })
    }

    /// # Safety
    /// As for [`Kernel::launch`].
    pub(crate) unsafe fn launch(&self, grid: Grid, arguments: &[Argument<'_>]) -> Result<()> {
        let values: Vec<Argument<'_>> = self
            .lay_out(arguments)
            .map_err(|why| Error::InvalidArgument(format!("kernel `{}` {why}", self.entry.name)))?;
        // An address is no use as a constant, and would differ in every run.
        let constant = |(parameter, value): (&hcf::Parameter, &Argument<'_>)| {
            let is_constant =
                parameter.has("specialized") && parameter.kind != ParameterKind::Pointer;
            let bits = value.bytes.iter().rfold(0, |bits: u64, &byte| bits << 8 | u64::from(byte));
            (is_constant && value.bytes.len() <= size_of::<u64>()).then_some(bits)
        };
        let constants: Vec<Option<u64>> =
            self.entry.parameters.iter().zip(&values).map(constant).collect();
        let (engine, image) = (&self.device.runtime.0.engine, &self.unit.object.images[self.image]);
        let providers: Vec<Provider> = engine.providers_for(image);
        let kernel: Kernel = self.version(&constants, &providers).or_else(|refusal| {
            if image.imports.is_empty() {
                return Err(refusal);
            }
            // A provider's constructors may not have run yet.
            engine.scan_for_objects();
            let more: Vec<Provider> = engine.providers_for(image);
            if more.len() == providers.len() {
                Err(refusal)
            } else {
                self.version(&constants, &more)
            }
        })?;
        // SAFETY: the caller's promise, and the lowered kernel takes the table's parameters.
        unsafe { kernel.launch(grid, &values) }
    }

    /// One value for each parameter, from either those or the arguments in the kernel's source.
    fn lay_out<'a>(&self, arguments: &'a [Argument<'a>]) -> Result<Vec<Argument<'a>>, String> {
        let table: &[hcf::Parameter] = &self.entry.parameters;
        let misfit = |(index, (parameter, given)): (usize, (&hcf::Parameter, &Argument<'_>))| {
            let (size, kind, len) = (parameter.size as usize, parameter.kind, given.bytes.len());
            let what: String = match () {
                () if given.device.is_some() && kind != ParameterKind::Pointer => "a slice".into(),
                () if len != size => format!("{len} bytes"),
                () if given.is_float()
                    && matches!(kind, ParameterKind::Pointer | ParameterKind::Integer) =>
                {
                    "a float".into()
                }
                () => return None,
            };
            Some(format!(
                "takes {} of {size} bytes as parameter {index}, not {what}",
                article(kind)
            ))
        };
        let why: String = match table.iter().zip(arguments).enumerate().find_map(misfit) {
            _ if table.len() != arguments.len() => {
                format!("takes {} parameters, not {}", table.len(), arguments.len())
            }
            Some(why) => why,
            None => return Ok(arguments.iter().map(|it| it.part(0..it.bytes.len())).collect()),
        };
        let sizes: Vec<usize> = self.entry.argument_sizes().unwrap_or_default();
        if sizes.is_empty() || sizes.len() != arguments.len() {
            return Err(why);
        }
        // A size that is not recorded is known only up to the padding at a struct's end.
        let mut padded: Vec<usize> = sizes.clone();
        for parameter in table.iter().filter(|_| self.entry.host_sizes.is_empty()) {
            let index = parameter.original_index as usize;
            padded[index] =
                padded[index].max(sizes[index].next_multiple_of(parameter.size as usize));
        }
        let fits = |(index, given): (usize, &Argument<'_>)| {
            [sizes[index], padded[index]].contains(&given.bytes.len())
        };
        let cuts_a_scalar = |parameter: &hcf::Parameter| {
            let given: &Argument<'_> = &arguments[parameter.original_index as usize];
            (given.device.is_some() || given.is_float())
                && misfit((0, (parameter, given))).is_some()
        };
        if !arguments.iter().enumerate().all(fits) || table.iter().any(cuts_a_scalar) {
            return Err(why);
        }
        Ok(table.iter().map(|it| arguments[it.original_index as usize].part(it.range())).collect())
    }

    /// The kernel with these constants and providers, which is lowered and loaded if it is new.
    fn version(&self, constants: &[Option<u64>], providers: &[Provider]) -> Result<Kernel> {
        let versions = || self.versions.lock().unwrap_or_else(PoisonError::into_inner);
        let key = Version {
            constants: constants.into(),
            providers: providers
                .iter()
                .map(|provider| (provider.library, provider.index))
                .collect(),
        };
        if let Some(kernel) = versions().get(&key) {
            return Ok(kernel.clone());
        }
        let name: &str = &self.entry.name;
        let Lowered { image, kernel } = self.lower(constants, providers).map_err(|why| {
            Error::Image(format!("kernel `{name}` cannot run on {:?}: {why}", self.device))
        })?;
        let title: String = format!("HCF object {}", self.unit.object.id);
        // SAFETY: the JIT's image has no constructors.
        let module = unsafe { self.device.runtime.load_images(title, &image) }?;
        let kernel: Kernel = module.kernel(&self.device, &kernel)?;
        let mut versions = versions();
        let evicted = (versions.len() == MAX_VERSIONS).then(|| std::mem::take(&mut *versions));
        let replaced: Option<Kernel> = versions.insert(key, kernel.clone());
        // Unloading takes the loader lock, so it comes last.
        drop(versions);
        drop((evicted, replaced));
        Ok(kernel)
    }

    fn lower(&self, constants: &[Option<u64>], providers: &[Provider]) -> Result<Lowered, String> {
        let parameter = |(parameter, &value): (&hcf::Parameter, &Option<u64>)| Parameter {
            size: parameter.size as usize,
            is_pointer: parameter.kind == ParameterKind::Pointer,
            is_restrict: parameter.has("restrict"),
            value,
        };
        let mut lowering = Lowering {
            image: &self.unit.object.images[self.image].bytes,
            providers: Vec::new(),
            kernel: &self.entry.name,
            parameters: self.entry.parameters.iter().zip(constants).map(parameter).collect(),
            sizes_fit_in_int: self.entry.flags.iter().any(|flag| flag == "global-sizes-fit-in-int"),
            destination: self.destination.clone(),
        };
        providers.iter().for_each(|provider| lowering.import_from(&provider.image().bytes));
        Jit::for_plugin()?.lower(lowering)
    }
}

fn article(kind: ParameterKind) -> &'static str {
    match kind {
        ParameterKind::Pointer => "a pointer",
        ParameterKind::Integer => "an integer",
        ParameterKind::FloatingPoint => "a float",
        ParameterKind::Other => "a value",
    }
}
