//! The registry, against a plain list of libraries.

mod common;

use std::collections::BTreeSet;
use std::sync::Arc;

use offramp_core::mapping::Label;
use offramp_core::registry::{
    DeviceNumber, Entry, EntryKind, Identity, Library, LibraryId, Registry, Requirements,
    Translation, Unused,
};
use offramp_core::{HostAddr, HostRange};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Few of each, so that addresses come back and libraries share kernels.
const ADDRESSES: usize = 6;
const KEYS: usize = 4;
const DEVICES: usize = 2;

fn identity(address: usize) -> Identity {
    Identity { entries: HostAddr(address / 2), image: HostAddr(address % 2) }
}

fn library(address: usize, entries: &[(usize, EntryKind)], requires: Option<u64>) -> Arc<Library> {
    let entry = |&(key, kind): &(usize, EntryKind)| Entry {
        host: HostRange::at(HostAddr(key)),
        name: c"entry".into(),
        kind,
        label: Label(0),
    };
    Arc::new(Library {
        name: format!("lib{address}.so"),
        identity: identity(address),
        object: None,
        images: Vec::new(),
        entries: entries.iter().map(entry).collect(),
        requirements: requires.map(Requirements::from_bits),
    })
}

fn translation(handle: usize, providers: Vec<LibraryId>) -> Arc<Translation> {
    Arc::new(Translation { handle, image: 0, symbols: Box::new([]), providers })
}

/// Libraries are named by how many registrations ago they came.
#[derive(Clone, Debug)]
enum Event {
    Register(Arc<Library>),
    Forget(usize),
    Install { library: usize, device: DeviceNumber, providers: Vec<usize> },
    TakeUnused,
}

fn events() -> impl Strategy<Value = Event> {
    let kinds = select(vec![EntryKind::Kernel, EntryKind::Variable, EntryKind::Constructor]);
    let requires = select(vec![None, None, Some(0x1), Some(0x1), Some(0x8)]);
    let age = || 0..4_usize;
    prop_oneof![
        3 => (0..ADDRESSES, vec((0..KEYS, kinds), 0..5), requires)
            .prop_map(|(at, entries, requires)| Event::Register(library(at, &entries, requires))),
        2 => (0..6_usize).prop_map(Event::Forget),
        6 => (age(), 0..DEVICES, vec(age(), 0..3)).prop_map(|(library, device, providers)| {
            Event::Install { library, device: DeviceNumber(device), providers }
        }),
        2 => Just(Event::TakeUnused),
    ]
}

struct Known {
    library: Arc<Library>,
    is_live: bool,
    loaded: Vec<(DeviceNumber, Arc<Translation>)>,
}

/// Every library ever registered, at the index of its id.
#[derive(Default)]
struct Model(Vec<Known>);

impl Model {
    fn live(&self) -> impl Iterator<Item = (LibraryId, &Known)> {
        (0..).map(LibraryId).zip(&self.0).filter(|(_, known)| known.is_live)
    }

    fn get(&self, id: LibraryId) -> Option<&Known> {
        self.0.get(id.0 as usize).filter(|known| known.is_live)
    }

    fn find(&self, identity: Identity) -> Option<LibraryId> {
        self.live().find(|(_, known)| known.library.identity == identity).map(|(id, _)| id)
    }

    fn translation(&self, id: LibraryId, device: DeviceNumber) -> Option<&Arc<Translation>> {
        self.get(id)?.loaded.iter().find(|loaded| loaded.0 == device).map(|loaded| &loaded.1)
    }

    fn requirements(&self) -> Option<Requirements> {
        self.live().find_map(|(_, known)| known.library.requirements)
    }

    fn take_unused(&mut self) -> Vec<Unused> {
        let mut used: BTreeSet<LibraryId> = self.live().map(|(id, _)| id).collect();
        for _ in &self.0 {
            for id in used.clone() {
                let loaded = &self.0[id.0 as usize].loaded;
                used.extend(loaded.iter().flat_map(|(_, translation)| &translation.providers));
            }
        }
        let mut unused: Vec<Unused> = Vec::new();
        for (index, known) in self.0.iter_mut().enumerate().rev() {
            let library = LibraryId(index as u64);
            if !used.contains(&library) {
                let image = |(device, table): (DeviceNumber, Arc<Translation>)| Unused {
                    library,
                    device,
                    handle: table.handle,
                };
                unused.extend(known.loaded.drain(..).map(image));
            }
        }
        unused
    }
}

fn apply(registry: &mut Registry, model: &mut Model, event: Event, handle: usize) {
    let count = model.0.len();
    let aged = |age: usize| LibraryId(count.wrapping_sub(age + 1) as u64);
    match event {
        Event::Register(library) if model.find(library.identity).is_some() => {}
        Event::Register(library) => {
            let agrees = library.requirements.zip(model.requirements()).is_none_or(|(a, b)| a == b);
            let id = registry.register(Arc::clone(&library)).ok();
            assert_eq!(id, agrees.then_some(LibraryId(count as u64)));
            model.0.extend(id.map(|_| Known { library, is_live: true, loaded: Vec::new() }));
        }
        Event::Forget(age) => {
            let loaded = registry.forget(aged(age)).map(|record| record.translations.to_vec());
            assert_eq!(loaded, model.get(aged(age)).map(|known| known.loaded.clone()));
            if loaded.is_some() {
                model.0[aged(age).0 as usize].is_live = false;
            }
        }
        Event::Install { library, device, providers } => {
            let id = aged(library);
            let table = translation(handle, providers.into_iter().map(aged).collect());
            let is_allowed = model.translation(id, device).is_none()
                && table.providers.iter().chain([&id]).all(|&id| model.get(id).is_some());
            assert_eq!(registry.install(id, device, &table), is_allowed);
            if is_allowed {
                model.0[id.0 as usize].loaded.push((device, table));
            }
        }
        Event::TakeUnused => assert_eq!(registry.take_unused(), model.take_unused()),
    }
}

fn compare(registry: &Registry, model: &Model) {
    assert_eq!(registry.next_id(), LibraryId(model.0.len() as u64));
    assert_eq!(registry.requirements(), model.requirements().unwrap_or_default());
    for identity in (0..ADDRESSES).map(identity) {
        assert_eq!(registry.find(identity), model.find(identity));
    }
    for key in (0..KEYS).map(HostAddr) {
        let serves = |entry: &Entry| entry.kind == EntryKind::Kernel && entry.host.start() == key;
        let first = (model.live())
            .find_map(|(id, known)| Some((id, known.library.entries.iter().position(serves)?)));
        assert_eq!(registry.kernel(key), first);
    }
    for id in (0..=model.0.len() as u64).map(LibraryId) {
        let expected = model.get(id).map(|known| Arc::as_ptr(&known.library));
        assert_eq!(registry.library(id).map(Arc::as_ptr), expected);
        let later = model.live().map(|(id, _)| id).filter(|&other| other >= id);
        assert!(registry.libraries_from(id).map(|(id, _)| id).eq(later));
        for device in (0..DEVICES).map(DeviceNumber) {
            assert_eq!(registry.translation(id, device), model.translation(id, device));
        }
    }
}

proptest! {
    #![proptest_config(common::repeatable(300))]

    #[test]
    fn the_registry_agrees_with_the_model(program in vec(events(), 1..60)) {
        let (mut registry, mut model) = (Registry::default(), Model::default());
        let teardown = (0..program.len() / 3).flat_map(|age| [Event::Forget(age), Event::TakeUnused]);
        for (handle, event) in program.into_iter().chain(teardown).enumerate() {
            apply(&mut registry, &mut model, event, handle);
            compare(&registry, &model);
        }
    }
}

#[test]
fn a_live_importer_keeps_a_chain_that_ends_in_a_cycle() {
    let mut registry = Registry::default();
    let [a, b, c, d] = [0, 1, 2, 3].map(|at| registry.register(library(at, &[], None)).unwrap());
    for (importer, provider) in [(a, b), (b, a), (c, b), (d, c)] {
        assert!(registry.install(importer, DeviceNumber(0), &translation(0, vec![provider])));
    }
    for id in [a, b, c] {
        registry.forget(id);
        assert_eq!(registry.take_unused(), []);
    }
    registry.forget(d);
    let unused = registry.take_unused().into_iter().map(|unused| unused.library);
    assert_eq!(unused.collect::<Vec<LibraryId>>(), [d, c, b, a]);
}

#[test]
fn a_conflict_names_both_libraries_and_their_clauses() {
    let mut registry = Registry::default();
    registry.register(library(0, &[], None)).unwrap();
    registry.register(library(1, &[], Some(0x1))).unwrap();
    // `dynamic_allocators` need not agree.
    registry.register(library(2, &[], Some(0x10))).unwrap();
    let conflict = registry.register(library(3, &[], Some(0xC))).unwrap_err().to_string();
    let expected =
        "lib3.so requires unified_address, unified_shared_memory, but lib1.so requires nothing;";
    assert!(conflict.starts_with(expected), "{conflict}");
}
