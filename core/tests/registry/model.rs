//! The registry, against a plain list of libraries that knows which objects are really loaded.
//!
//! The registry learns that only through the loader's counts and sightings.

use std::collections::BTreeSet;
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::registry::{
    DeviceNumber, EntryKind, ImageFate, Library, LibraryId, OffloadEntry, Requirements, Stage,
    Translation,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common;
use crate::process::{Process, identity, library, object, translation};

/// Few of each, so that addresses come back and libraries share kernels. Slot 0 is the program's.
const SLOTS: std::ops::Range<usize> = 1..6;
const KEYS: usize = 4;
const DEVICES: usize = 2;

/// Libraries are named by how many registrations ago they came.
#[derive(Clone, Debug)]
enum Event {
    Open(usize, Arc<Library>),
    /// The first half of a `dlclose`, or all that `exit` does.
    Unregister(usize),
    Close(usize),
    Look,
    Install {
        library: usize,
        device: DeviceNumber,
        providers: Vec<usize>,
    },
    MarkReady {
        library: usize,
        device: DeviceNumber,
    },
    TakeUnused,
}

fn events() -> impl Strategy<Value = Event> {
    let kinds = select(vec![EntryKind::Kernel, EntryKind::Variable, EntryKind::Constructor]);
    let requires = select(vec![None, None, Some(0x1), Some(0x1), Some(0x8)]);
    let (age, device) = (|| 0..4_usize, || (0..DEVICES).prop_map(DeviceNumber));
    prop_oneof![
        4 => (SLOTS, vec((0..KEYS, kinds), 0..5), requires).prop_map(|(slot, entries, requires)| {
            Event::Open(slot, library(slot, &entries, requires))
        }),
        1 => SLOTS.prop_map(Event::Unregister),
        3 => SLOTS.prop_map(Event::Close),
        1 => Just(Event::Look),
        6 => (age(), device(), vec(age(), 0..3))
            .prop_map(|(library, device, providers)| Event::Install { library, device, providers }),
        2 => (age(), device()).prop_map(|(library, device)| Event::MarkReady { library, device }),
        2 => Just(Event::TakeUnused),
    ]
}

struct Known {
    slot: usize,
    library: Arc<Library>,
    stage: Stage,
    is_mapped: bool,
    /// Whether an object has been opened, and one closed, since it was last seen in its retirement.
    is_doubtful: (bool, bool),
    loaded: Vec<(DeviceNumber, Arc<Translation>, bool)>,
}

#[derive(Default)]
struct Model {
    /// Every library ever registered, at the index of its id.
    libraries: Vec<Known>,
    open_slots: BTreeSet<usize>,
}

impl Model {
    fn visible(&self) -> impl Iterator<Item = (LibraryId, &Known)> {
        (0..).map(LibraryId).zip(&self.libraries).filter(|(_, it)| it.stage < Stage::Forgotten)
    }

    fn get(&self, id: LibraryId) -> Option<&Known> {
        self.libraries.get(id.0 as usize).filter(|known| known.stage < Stage::Forgotten)
    }

    fn in_slot(&self, slot: usize) -> Option<LibraryId> {
        self.visible().find(|(_, known)| known.slot == slot).map(|(id, _)| id)
    }

    fn image(&self, id: LibraryId, device: DeviceNumber) -> Option<(&Arc<Translation>, bool)> {
        self.get(id)?.loaded.iter().find(|it| it.0 == device).map(|it| (&it.1, it.2))
    }

    fn requirements(&self) -> Option<Requirements> {
        self.visible().find_map(|(_, known)| known.library.requirements)
    }

    fn retired(&mut self) -> impl Iterator<Item = &mut Known> {
        self.libraries.iter_mut().filter(|known| known.stage == Stage::Retired)
    }

    /// A retired library goes if its object has. One that cannot be told from a new load goes too.
    fn look(&mut self) {
        for known in self.retired() {
            match known.is_doubtful {
                _ if !known.is_mapped => known.stage = Stage::Forgotten,
                (true, true) => known.stage = Stage::Forgotten,
                (false, true) => known.is_doubtful = (false, false),
                (_, false) => {}
            }
        }
    }

    fn unregister(&mut self, slot: usize) -> Option<LibraryId> {
        self.look();
        let id = self.in_slot(slot)?;
        let known = &mut self.libraries[id.0 as usize];
        (known.stage == Stage::Registered).then(|| {
            known.stage = Stage::Retired;
            id
        })
    }

    fn take_unused(&mut self) -> Vec<(DeviceNumber, usize)> {
        let mut used: BTreeSet<LibraryId> = self.visible().map(|(id, _)| id).collect();
        for _ in &self.libraries {
            for id in used.clone() {
                let loaded = &self.libraries[id.0 as usize].loaded;
                used.extend(loaded.iter().flat_map(|(_, translation, _)| &translation.providers));
            }
        }

        let mut unused: Vec<(DeviceNumber, usize)> = Vec::new();
        for (index, known) in self.libraries.iter_mut().enumerate().rev() {
            if !used.contains(&LibraryId(index as u64)) {
                known.stage = Stage::Unloaded;
                unused.extend(known.loaded.drain(..).map(|(device, it, _)| (device, it.handle)));
            }
        }
        unused
    }
}

fn open(process: &mut Process, model: &mut Model, slot: usize, library: Arc<Library>) {
    process.map(slot, &library.name);
    model.retired().for_each(|known| known.is_doubtful.0 = true);
    model.look();

    let agrees = library.requirements.zip(model.requirements()).is_none_or(|(a, b)| a == b);
    let id = process.register(&library).ok();
    assert_eq!(id, agrees.then_some(LibraryId(model.libraries.len() as u64)));
    model.libraries.extend(id.map(|_| Known {
        slot,
        library,
        stage: Stage::Registered,
        is_mapped: true,
        is_doubtful: (false, false),
        loaded: Vec::new(),
    }));
}

fn apply(process: &mut Process, model: &mut Model, event: Event, handle: usize) {
    let count = model.libraries.len();
    let aged = |age: usize| LibraryId(count.wrapping_sub(age + 1) as u64);
    match event {
        Event::Open(slot, library) => {
            if model.open_slots.insert(slot) {
                open(process, model, slot, library);
            }
        }
        Event::Unregister(slot) => assert_eq!(process.unregister(slot), model.unregister(slot)),
        Event::Close(slot) => {
            if model.open_slots.remove(&slot) {
                process.close(slot);
                model.unregister(slot);
                for known in model.retired() {
                    known.is_mapped &= known.slot != slot;
                    known.is_doubtful.1 = true;
                }
            }
        }
        Event::Look => {
            process.look();
            model.look();
        }
        Event::Install { library, device, providers } => {
            let id = aged(library);
            let table = translation(handle, providers.into_iter().map(aged).collect());
            let is_allowed = model.image(id, device).is_none()
                && table.providers.iter().chain([&id]).all(|&id| model.get(id).is_some());
            let installation = process.registry.install(id, device, &table);
            assert_eq!(installation == ImageFate::Kept, is_allowed);
            if is_allowed {
                model.libraries[id.0 as usize].loaded.push((device, table, false));
            }
        }
        Event::MarkReady { library, device } => {
            process.registry.mark_ready(aged(library), device);
            let known = model.libraries.get_mut(aged(library).0 as usize);
            let images = known.into_iter().flat_map(|known| &mut known.loaded);
            images.filter(|image| image.0 == device).for_each(|image| image.2 = true);
        }
        Event::TakeUnused => {
            let unused = process.registry.take_unused();
            let unused: Vec<_> = unused.iter().map(|image| (image.device, image.handle)).collect();
            assert_eq!(unused, model.take_unused());
        }
    }
}

fn compare(Process { registry, .. }: &Process, model: &Model) {
    assert_eq!(registry.next_id(), LibraryId(model.libraries.len() as u64));
    assert_eq!(registry.requirements(), model.requirements().unwrap_or_default());
    assert_eq!(registry.has_retired(), model.visible().any(|(_, it)| it.stage == Stage::Retired));
    for slot in SLOTS {
        assert_eq!(registry.find(identity(slot)), model.in_slot(slot));
        assert_eq!(registry.of_object(object(slot).start()), model.in_slot(slot));
        assert_eq!(
            registry.holding(object(slot).start().plus(9)).is_some(),
            model.in_slot(slot).is_some()
        );
        assert!(registry.holding(object(slot).end()).is_none());
    }

    for key in (0..KEYS).map(HostAddr) {
        let serves =
            |entry: &OffloadEntry| entry.kind == EntryKind::Kernel && entry.host.start() == key;
        let first = (model.visible())
            .find_map(|(id, known)| Some((id, known.library.entries.iter().position(serves)?)));
        assert_eq!(registry.kernel(key), first);
    }

    for id in (0..=model.libraries.len() as u64).map(LibraryId) {
        let stage = model.libraries.get(id.0 as usize).map_or(Stage::Unloaded, |known| known.stage);
        assert_eq!(registry.stage(id), stage);
        let expected = model.get(id).map(|known| Arc::as_ptr(&known.library));
        assert_eq!(registry.library(id).map(Arc::as_ptr), expected);
        let later = model.visible().map(|(id, _)| id).filter(|&other| other >= id);
        assert!(registry.libraries_from(id).map(|(id, _)| id).eq(later));
        for device in (0..DEVICES).map(DeviceNumber) {
            let is_ready = registry.ready_translation(id, device).is_some();
            let image = registry.translation(id, device).map(|it| (it, is_ready));
            assert_eq!(image, model.image(id, device));
        }
    }
}

proptest! {
    #![proptest_config(common::repeatable(300))]

    #[test]
    fn the_registry_agrees_with_the_model(program in vec(events(), 1..80)) {
        let (mut process, mut model) = (Process::default(), Model::default());
        let teardown = SLOTS.flat_map(|slot| [Event::Close(slot), Event::Look, Event::TakeUnused]);
        for (handle, event) in program.into_iter().chain(teardown).enumerate() {
            apply(&mut process, &mut model, event, handle);
            compare(&process, &model);
        }
        assert!(model.libraries.iter().all(|known| known.stage == Stage::Unloaded));
    }
}
