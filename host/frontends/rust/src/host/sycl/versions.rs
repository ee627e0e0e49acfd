//! Launching a SYCL kernel: the JIT lowers it to an ordinary image, which is loaded like any other.

use std::sync::Arc;

use hashbrown::HashMap;
use offramp_core::hcf::{self, ParameterKind};
use offramp_core::registry::{LibraryId, Provider, Unit};
use offramp_jit::Jit;
use offramp_jit::sycl::{KnownParameter, Lowered, Lowering, LoweringTarget};
use offramp_system::sync::Mutex;

use super::arguments::lay_out;
use super::destination;
use crate::{Argument, Device, Error, Grid, Kernel, Result};

/// The value of such a parameter points at a C++ object of AdaptiveCpp's own runtime.
const UNSUPPORTED: &str = "fcall_specialized_config";

/// How many versions of one kernel stay loaded. A `specialized` value may never repeat.
const MAX_VERSIONS: usize = 64;

/// What one version of a kernel differs from the others in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Specialization {
    constants: Vec<Option<u64>>,
    providers: Vec<(LibraryId, usize)>,
}

/// A kernel, and the versions of it that are loaded on one device.
pub(crate) struct Sycl {
    unit: Arc<Unit>,
    entry: hcf::HcfKernel,
    image: usize,
    device: Device,
    destination: LoweringTarget,
    versions: Mutex<HashMap<Specialization, Kernel>>,
}

impl std::fmt::Debug for Sycl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sycl").field(&self.unit.object.id).finish()
    }
}

impl Sycl {
    pub(super) fn new(device: &Device, unit: Arc<Unit>, name: &str) -> Result<Self> {
        let (object, id) = (&unit.object, unit.object.id);
        let entry: hcf::HcfKernel = match object.kernel(name) {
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
                hcf::HcfImage::BITCODE
            ))
        })?;
        let (device, destination) = (device.clone(), destination(device)?);
        Ok(Self { unit, entry, image, device, destination, versions: Mutex::default() })
    }

    /// # Safety
    /// As for [`Kernel::launch`].
    #[track_caller]
    pub(crate) unsafe fn launch(&self, grid: Grid, arguments: &[Argument<'_>]) -> Result<()> {
        let values: Vec<Argument<'_>> = lay_out(&self.entry, arguments)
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

        let engine = &self.device.runtime.0.engine;
        let image = &self.unit.object.images[self.image];
        let providers: Vec<Provider> = engine.objects().providers_for(image);
        let kernel: Kernel = self.version(&constants, &providers).or_else(|refusal| {
            if image.imports.is_empty() {
                return Err(refusal);
            }
            // A provider's constructors may not have run yet.
            engine.objects().scan();
            let more: Vec<Provider> = engine.objects().providers_for(image);
            if more.len() == providers.len() {
                Err(refusal)
            } else {
                self.version(&constants, &more)
            }
        })?;

        // SAFETY: the caller's promise, and the lowered kernel takes the table's parameters.
        unsafe { kernel.launch(grid, &values) }
    }

    /// The kernel with these constants and providers, which is lowered and loaded if it is new.
    fn version(&self, constants: &[Option<u64>], providers: &[Provider]) -> Result<Kernel> {
        let versions = || self.versions.lock();
        let key = Specialization {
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
        // Tools know it by the name in its table.
        let kernel = Kernel { name: name.into(), ..module.kernel(&self.device, &kernel)? };

        let mut versions = versions();
        let evicted = (versions.len() == MAX_VERSIONS).then(|| std::mem::take(&mut *versions));
        let replaced: Option<Kernel> = versions.insert(key, kernel.clone());
        // Unloading takes the loader lock, so it comes last.
        drop(versions);
        drop((evicted, replaced));
        Ok(kernel)
    }

    fn lower(&self, constants: &[Option<u64>], providers: &[Provider]) -> Result<Lowered, String> {
        let parameter = |(parameter, &value): (&hcf::Parameter, &Option<u64>)| KnownParameter {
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
