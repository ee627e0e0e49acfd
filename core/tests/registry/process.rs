//! A process whose loader is a table, and which drives a registry as the runtime does.

use std::collections::BTreeMap;
use std::sync::Arc;

use offramp_core::mapping::Label;
use offramp_core::registry::{
    Admission, DeviceNumber, EntryKind, Identity, ImageFate, Library, LibraryId, LoadHistory,
    OffloadEntry, Registry, Requirements, RequirementsConflict, Sighting, Stage, Translation,
    Verdict,
};
use offramp_core::{HostAddr, HostRange};

pub const DEVICE: DeviceNumber = DeviceNumber(0);

/// The addresses of the object that is loaded in `slot`.
pub fn object(slot: usize) -> HostRange {
    HostRange::new(HostAddr((slot + 1) << 16), 1 << 12).unwrap()
}

pub fn identity(slot: usize) -> Identity {
    Identity { entries: object(slot).start(), image: object(slot).start().plus(8) }
}

pub fn library(slot: usize, entries: &[(usize, EntryKind)], requires: Option<u64>) -> Arc<Library> {
    let entry = |&(key, kind): &(usize, EntryKind)| OffloadEntry {
        host: HostRange::at(HostAddr(key)),
        name: c"entry".into(),
        kind,
        label: Label(0),
    };
    Arc::new(Library {
        name: format!("lib{slot}.so"),
        identity: identity(slot),
        object: Some(object(slot)),
        images: Vec::new(),
        entries: entries.iter().map(entry).collect(),
        requirements: requires.map(Requirements::from_bits),
    })
}

pub fn translation(handle: usize, providers: Vec<LibraryId>) -> Arc<Translation> {
    Arc::new(Translation { handle, image: 0, symbols: Box::new([]), providers })
}

#[derive(Default)]
pub struct Process {
    pub registry: Registry,
    pub counts: LoadHistory,
    objects: BTreeMap<HostAddr, Sighting>,
}

impl Process {
    /// `dlopen`, up to the object's constructors.
    pub fn map(&mut self, slot: usize, name: &str) {
        let sighting = Sighting { range: object(slot), name: name.into(), is_program: slot == 0 };
        self.objects.insert(object(slot).start(), sighting);
        self.counts.loads += 1;
    }

    /// `dlclose`, after the object's destructors.
    pub fn unmap(&mut self, slot: usize) {
        self.objects.remove(&object(slot).start());
        self.counts.unloads += 1;
    }

    pub fn register(&mut self, library: &Arc<Library>) -> Result<LibraryId, RequirementsConflict> {
        self.look();
        let twin = self.registry.find(library.identity);
        if let Some(twin) = twin.filter(|&twin| self.registry.stage(twin) != Stage::Registered) {
            self.forget(twin);
        }
        let (Admission::New(id) | Admission::Known(id)) = self.registry.register(library)?;
        Ok(id)
    }

    pub fn open(&mut self, slot: usize, entries: &[(usize, EntryKind)]) -> LibraryId {
        let library = library(slot, entries, None);
        self.map(slot, &library.name);
        self.register(&library).unwrap()
    }

    pub fn unregister(&mut self, slot: usize) -> Option<LibraryId> {
        self.look();
        self.registry.retire(identity(slot), self.counts).map(|(id, _)| id)
    }

    pub fn close(&mut self, slot: usize) {
        self.unregister(slot);
        self.unmap(slot);
    }

    /// Forgets the libraries whose objects are gone, and says how many suspects there were.
    pub fn look(&mut self) -> usize {
        let suspects = self.registry.suspects(self.counts);
        for &(id, address) in &suspects {
            if self.registry.review(id, self.counts, self.objects.get(&address)) == Verdict::Gone {
                self.forget(id);
            }
        }
        self.registry.finish_review(self.counts);
        suspects.len()
    }

    fn forget(&mut self, id: LibraryId) {
        self.registry.begin_leaving(id);
        assert!(self.registry.forget(id).is_some());
    }

    /// Loads the library's image on [`DEVICE`], with its id for a handle.
    pub fn load(&mut self, id: LibraryId, providers: &[LibraryId]) -> ImageFate {
        self.registry.install(id, DEVICE, &translation(id.0 as usize, providers.into()))
    }

    /// The libraries whose images are given back, for those that [`Process::load`] loaded.
    pub fn unload(&mut self) -> Vec<LibraryId> {
        self.registry.take_unused().iter().map(|image| LibraryId(image.handle as u64)).collect()
    }
}
