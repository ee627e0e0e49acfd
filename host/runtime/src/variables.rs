//! Mapping a library's `declare target` variables, and unmapping them when it goes.
//!
//! Any thread may do either at any moment, and a new library may get the same addresses on both
//! sides. So each device records, under its own lock, which variables it has mapped for which library.

use offramp_core::mapping::Owner;
use offramp_core::registry::{EntryKind, Library, LibraryId, Requirements, Translation};
use offramp_core::{DeviceAddr, HostAddr};

use crate::device::Device;
use crate::error::Result;
use crate::runtime::Runtime;

pub(crate) type Variables = hashbrown::HashMap<LibraryId, Vec<(HostAddr, DeviceAddr)>>;

impl Runtime {
    /// Maps nothing if the library is being forgotten.
    pub(crate) fn map_variables(
        &self,
        device: &Device,
        id: LibraryId,
        library: &Library,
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
        // The record comes before the check, so that whoever starts to forget after it finds one.
        device.data.lock().variables.insert(id, Vec::new());
        if self.is_leaving(id) {
            device.unmap_variables(id);
        }
        let requirements = library.requirements.unwrap_or_default();
        for (entry, symbol) in variables {
            let mut data = device.data.lock();
            let Some(mapped) = data.variables.get_mut(&id) else { break };
            mapped.push((entry.host.start(), symbol));
            // Several libraries may list one variable, if it is inline or a template's. The first wins.
            let _ = data.table.associate(entry.host, symbol, Owner::Image, entry.label);
            drop(data);
            if entry.kind == EntryKind::Reference
                && requirements.includes(Requirements::UNIFIED_SHARED_MEMORY)
            {
                // SAFETY: both sides of the entry are a pointer's size.
                unsafe { device.upload(symbol, entry.host.start(), entry.host.len()) }?;
            }
        }
        Ok(())
    }
}

impl Device {
    pub(crate) fn unmap_variables(&self, id: LibraryId) {
        let mut data = self.data.lock();
        let Some(variables) = data.variables.remove(&id) else { return };
        data.end_leases();
        for (host, symbol) in variables {
            data.table.forget_global(host, symbol);
        }
    }
}
