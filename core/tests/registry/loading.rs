//! Which image is loaded, what its imports bind to, and in which order.

use std::convert::Infallible;
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::image::Image;
use offramp_core::registry::Suitability::{Declined, OtherKind, Ranked};
use offramp_core::registry::{
    EntryKind, HostDefinition, ImageFate, ImportSource, Library, LibraryId, Linkage, LoadGroup,
    NeededName, PendingLoad, Suitability, choose_image, choose_provider,
};

use crate::process::{DEVICE, Process, library};

fn choose(answers: &[Suitability], requires: u64, sees_host: bool) -> Result<usize, Vec<String>> {
    let images = answers.iter().map(|_| Image::bare(b"image")).collect();
    let library = Library { images, ..(*library(1, &[], Some(requires))).clone() };
    let mut answers = answers.iter();
    choose_image(&library, sees_host, |_| answers.next().unwrap().clone())
}

#[test]
fn the_first_of_the_best_images_is_chosen() {
    let answers = [Ranked(1), Declined("old".into()), Ranked(3), OtherKind, Ranked(3)];
    assert_eq!(choose(&answers, 0, false), Ok(2));
}

#[test]
fn only_images_of_the_plugins_kind_get_a_reason() {
    assert_eq!(
        choose(&[OtherKind, Declined("old".into())], 0, false),
        Err(vec!["image 1: old".into()])
    );
}

#[test]
fn unified_shared_memory_needs_a_device_that_sees_the_host() {
    assert_eq!(choose(&[Ranked(1)], 0x8, true), Ok(0));
    assert!(choose(&[Ranked(1)], 0x8, false).unwrap_err()[0].contains("unified_shared_memory"));
}

const ADDRESS: HostAddr = HostAddr(64);

/// Among three libraries, of which the last lists a variable at [`ADDRESS`]. `host` has the owner.
fn bind(linkage: Linkage, host: Option<Option<u64>>, definers: &[u64]) -> Option<ImportSource> {
    let numbered = |id: u64| {
        let entries = [(ADDRESS.0, if id == 2 { EntryKind::Variable } else { EntryKind::Kernel })];
        (LibraryId(id), library(id as usize, &entries, None))
    };
    let host = host.map(|owner| HostDefinition { address: ADDRESS, owner: owner.map(numbered) });
    let all = || (0..3).map(numbered).collect();
    choose_provider(linkage, host.as_ref(), all, |id, _| definers.contains(&id.0))
}

#[test]
fn an_import_binds_as_its_host_code_does() {
    let from = |id: u64| Some(ImportSource::Library(LibraryId(id)));
    assert_eq!(bind(Linkage::Strong, Some(Some(1)), &[0, 1, 2]), from(1));
    assert_eq!(bind(Linkage::Strong, Some(None), &[0]), Some(ImportSource::Host(ADDRESS)));
    // The linker has copied the last library's variable into the first.
    assert_eq!(bind(Linkage::Strong, Some(Some(0)), &[1, 2]), from(2));
    // Only device code has it.
    assert_eq!(bind(Linkage::Strong, None, &[1, 2]), from(1));
}

#[test]
fn an_import_with_no_provider_is_missing_unless_it_is_weak() {
    for host in [None, Some(Some(0))] {
        assert_eq!(bind(Linkage::Strong, host, &[]), None);
        assert_eq!(bind(Linkage::Weak, host, &[]), Some(ImportSource::Host(HostAddr(0))));
    }
    // The host's choice has no device version, and another library's must not stand in for it.
    assert_eq!(bind(Linkage::Strong, Some(Some(0)), &[1]), None);
}

/// The group of library 0, where library `n` imports from `imports[n]`. The later ones are ready.
fn group(imports: &[&[u64]]) -> LoadGroup {
    let mut asked: Vec<LibraryId> = Vec::new();
    let examine = |id: LibraryId| {
        assert!(!asked.contains(&id));
        asked.push(id);
        let import = |&id: &u64| NeededName {
            name: c"f".into(),
            source: ImportSource::Library(LibraryId(id)),
        };
        Ok::<_, Infallible>(imports.get(id.0 as usize).map(|providers| PendingLoad {
            id,
            library: library(id.0 as usize, &[], None),
            image: 0,
            imports: providers.iter().map(import).collect(),
        }))
    };
    LoadGroup::plan(LibraryId(0), examine).unwrap()
}

fn order(imports: &[&[u64]]) -> (Vec<u64>, bool) {
    let group = group(imports);
    (group.members.iter().map(|member| member.id.0).collect(), group.has_cycle)
}

#[test]
fn providers_are_loaded_first_and_once() {
    assert_eq!(order(&[]), (vec![], false));
    assert_eq!(order(&[&[1, 2, 1], &[3], &[3, 9], &[]]), (vec![3, 1, 2, 0], false));
}

#[test]
fn a_cycle_is_loaded_whole_and_is_known() {
    assert_eq!(order(&[&[1], &[2], &[1]]), (vec![2, 1, 0], true));
    assert_eq!(order(&[&[0]]), (vec![0], true));
}

#[test]
fn a_failure_to_examine_a_provider_fails_the_group() {
    let root = group(&[&[1]]).members.pop();
    let examine = |id: LibraryId| if id.0 == 0 { Ok(root.clone()) } else { Err(id) };
    assert_eq!(LoadGroup::plan(LibraryId(0), examine).unwrap_err(), LibraryId(1));
}

#[test]
fn all_providers_come_nearest_first_whether_pending_or_ready() {
    let mut process = Process::default();
    let ids = [1, 2, 3, 4].map(|slot| process.open(slot, &[]));
    assert_eq!(process.load(ids[3], &[]), ImageFate::Kept);
    assert_eq!(process.load(ids[2], &[ids[3]]), ImageFate::Kept);
    let group = group(&[&[2, 1], &[0]]);
    let providers = |process: &Process| {
        let all = group.all_providers(group.members.last()?, &process.registry, DEVICE)?;
        assert!(Arc::ptr_eq(&all[2].library, process.registry.library(ids[3])?));
        Some(all.iter().map(|provider| provider.id.0).collect::<Vec<u64>>())
    };
    assert_eq!(providers(&process), Some(vec![1, 2, 3]));

    process.close(4);
    process.look();
    assert_eq!(providers(&process), None);
}
