//! AdaptiveCpp's HCF objects: registering them, and finding their SYCL kernels.

mod arguments;
mod versions;

use std::sync::Arc;

use offramp_core::hcf::{self, ObjectId};
use offramp_core::image::Format;
use offramp_core::registry::Unit;
use offramp_jit::sycl::LoweringTarget;
pub(crate) use versions::Sycl;

use super::foreign::Body;
use crate::{Device, Error, Kernel, Result, Runtime};

/// The HCF objects of a module, which are registered for as long as this lives.
#[derive(Debug)]
pub(crate) struct SyclObjects {
    runtime: Runtime,
    units: Vec<Arc<Unit>>,
}

impl Drop for SyclObjects {
    fn drop(&mut self) {
        self.units
            .iter()
            .for_each(|unit| self.runtime.0.engine.objects().unregister(unit.object.id));
    }
}

impl SyclObjects {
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
        runtime.0.engine.objects().find_library();
        let mut objects = Self { runtime: runtime.clone(), units: Vec::new() };
        for hcf::Embedded { offset, bytes } in found {
            let place = if is_host_file { format!(" at byte {offset}") } else { String::new() };
            let unit: Arc<Unit> = bytes.and_then(Unit::parse).map_err(|why| {
                Error::Image(format!("{name} has a damaged HCF object{place}: {why}"))
            })?;
            let registered = runtime.0.engine.objects().register(&unit);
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
        let engine = &self.runtime.0.engine;
        let id = ObjectId(object);
        engine.objects().find_library();
        let unit: Option<Arc<Unit>> = engine.objects().get(id).or_else(|| {
            engine.objects().scan();
            engine.objects().get(id)
        });
        let unit = unit.ok_or_else(|| Error::Image(format!("no HCF object {id} is registered")))?;
        let body = Body::Sycl(Arc::new(Sycl::new(self, unit, name)?));
        Ok(Kernel { name: name.into(), device: self.clone(), body, _module: None })
    }
}

fn destination(device: &Device) -> Result<LoweringTarget> {
    LoweringTarget::of_device(device.plugin(), &device.arch())
        .ok_or_else(|| Error::Image(format!("{device:?} cannot run SYCL kernels")))
}
