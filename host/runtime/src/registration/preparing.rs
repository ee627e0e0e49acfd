//! What a loaded image needs before its kernels run, and after its library has unregistered: its
//! `declare target` variables, its constructors and its destructors.

use std::time::Duration;

use offramp_core::DeviceAddr;
use offramp_core::registry::{
    EntryKind, Library, LibraryId, PendingLoad, Requirements, Stage, Translation,
};
use offramp_plugin::Failure;
use offramp_plugin::table::{Convention, Launch, Shape};

use crate::devices::Device;
use crate::error::{Error, Result};
use crate::runtime::Runtime;

/// Maps the library's variables and runs its constructors, once.
pub(super) fn make_ready(
    runtime: &Runtime,
    device: &Device,
    pending: &PendingLoad,
    translation: &Translation,
) -> Result<()> {
    let PendingLoad { id, library, .. } = pending;
    let gate = runtime.registry().lock().preparation(*id, device.id()).ok_or(Error::Unloaded)?;
    let prepare = || {
        map_variables(runtime, device, pending, translation)?;
        run_all(device, library, translation, EntryKind::Constructor)
    };

    match gate.pass(Duration::MAX, || prepare().map_err(|error| error.to_string())) {
        Some(Ok(())) => runtime.registry().lock().mark_ready(*id, device.id()),
        Some(Err(why)) => return Err(Error::load(library, device, Failure::new(why))),
        // One of its own constructors is launching.
        None => {}
    }
    Ok(())
}

/// Maps nothing if the library is being forgotten.
fn map_variables(
    runtime: &Runtime,
    device: &Device,
    PendingLoad { id, library, .. }: &PendingLoad,
    translation: &Translation,
) -> Result<()> {
    let is_variable = |kind: EntryKind| {
        matches!(kind, EntryKind::Variable | EntryKind::Reference | EntryKind::Indirect)
    };
    // The device's linker may have dropped a variable that no kernel uses.
    let variables = (library.entries.iter().zip(&translation.symbols))
        .filter_map(|(entry, &symbol)| Some((entry, symbol?)))
        .filter(|(entry, _)| is_variable(entry.kind));
    if variables.clone().next().is_none() {
        return Ok(());
    }

    // The admission comes before the check, so that whoever starts to forget after it finds one.
    device.table().admit_variables(*id);
    let stage: Stage = runtime.registry().lock().stage(*id);
    if stage >= Stage::Leaving {
        device.table().unmap_variables(*id);
    }

    let requirements: Requirements = library.requirements.unwrap_or_default();
    for (entry, symbol) in variables {
        if device.table().map_variable(*id, entry, symbol).is_err() {
            break;
        }
        if entry.kind == EntryKind::Reference
            && requirements.includes(Requirements::UNIFIED_SHARED_MEMORY)
        {
            // SAFETY: both sides of the entry are a pointer's size.
            unsafe { device.memory().upload(symbol, entry.host.start(), entry.host.len()) }?;
        }
    }
    Ok(())
}

pub(super) fn run_destructors(runtime: &Runtime, id: LibraryId, library: &Library) {
    if !library.entries.iter().any(|entry| entry.kind == EntryKind::Destructor) {
        return;
    }
    for device in runtime.devices().filter(|device| !device.is_lost()) {
        let translation = runtime.registry().lock().translation(id, device.id()).cloned();
        if let Some(translation) = translation
            && let Err(error) = run_all(device, library, &translation, EntryKind::Destructor)
        {
            runtime.warn(format_args!("{error}"));
        }
    }
}

/// Launches the library's constructors in order, or its destructors in reverse.
fn run_all(
    device: &Device,
    library: &Library,
    translation: &Translation,
    kind: EntryKind,
) -> Result<()> {
    let symbols = library.entries.iter().zip(&translation.symbols);
    let mut kernels: Vec<DeviceAddr> =
        symbols.filter(|(entry, _)| entry.kind == kind).filter_map(|(_, symbol)| *symbol).collect();
    if kind == EntryKind::Destructor {
        kernels.reverse();
    }

    let launch = Launch { parameters: [][..].into(), shape: Shape::single(Convention::Words) };
    // SAFETY: the kernels are those of a loaded image, and take no parameters.
    kernels.iter().try_for_each(|kernel| unsafe { device.launch(kernel.0, &launch) })
}
