//! The registration machine: which libraries a process has, which of their images each device has
//! loaded, and which number each device has.
//!
//! | Part | Decides |
//! |---|---|
//! | [`Registry`] | A library's [`Stage`], which library serves a kernel, and when an image can be unloaded |
//! | [`choose_image`] | Which of a library's images a device loads |
//! | [`choose_provider`] | Which library an import binds to |
//! | [`LoadGroup`] | In which order images are loaded |
//! | [`DeviceNumbers`] | Which number a device gets, and what a program's number means |
//! | [`ObjectRegistry`] | The same for SYCL's HCF objects, which belong to no loaded library |
//!
//! The caller holds one lock around a [`Registry`], and asks the loader and the plugins without it.

mod choice;
mod devices;
mod imports;
mod libraries;
mod library;
mod life_cycle;
mod load_order;
mod objects;

pub use choice::{Suitability, choose_image};
pub use devices::{
    Destination, DeviceKey, DeviceNumber, DeviceNumbers, INITIAL_DEVICE, MAX_DEVICES,
    OffloadPolicy, OpenDevice, destination,
};
pub use imports::{HostDefinition, ImportSource, Linkage, NeededName, choose_provider};
pub use libraries::{
    Admission, ImageFate, Registry, RequirementsConflict, Translation, UnusedImage,
};
pub use library::{EntryKind, Identity, Library, LibraryId, OffloadEntry, Requirements};
pub use life_cycle::{LoadHistory, Sighting, Stage, Verdict};
pub use load_order::{LoadGroup, PendingLoad, ProviderImage};
pub use objects::{IdConflict, ObjectRegistry, Provider, Unit};
