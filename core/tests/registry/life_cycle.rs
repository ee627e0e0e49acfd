//! A library's life, as plain sequences of events.

use offramp_core::HostAddr;
use offramp_core::registry::ImageFate::{Kept, Refused};
use offramp_core::registry::{Admission, EntryKind, Registry, Stage, Verdict};

use crate::process::{DEVICE, Process, identity, library, object};

const KEY: HostAddr = HostAddr(7);
const KERNEL: [(usize, EntryKind); 1] = [(KEY.0, EntryKind::Kernel)];

#[test]
fn a_library_passes_through_every_stage() {
    let mut process = Process::default();
    let id = process.open(1, &KERNEL);
    assert_eq!(process.load(id, &[]), Kept);
    assert_eq!(process.registry.stage(id), Stage::Registered);

    // Its destructors may still launch.
    assert_eq!(process.unregister(1), Some(id));
    assert_eq!(process.registry.stage(id), Stage::Retired);
    assert_eq!(process.registry.kernel(KEY), Some((id, 0)));

    process.unmap(1);
    let (registry, now) = (&mut process.registry, process.counts);
    assert_eq!(registry.suspects(now), [(id, object(1).start())]);
    assert_eq!(registry.review(id, now, None), Verdict::Gone);
    registry.begin_leaving(id);
    assert_eq!(registry.stage(id), Stage::Leaving);

    assert!(registry.forget(id).is_some());
    assert_eq!(registry.stage(id), Stage::Forgotten);
    assert_eq!((registry.kernel(KEY), registry.of_object(object(1).start())), (None, None));

    assert_eq!(process.unload(), [id]);
    assert_eq!(process.registry.stage(id), Stage::Unloaded);
}

#[test]
fn no_stage_can_be_skipped_or_repeated() {
    let mut process = Process::default();
    let id = process.open(1, &[]);
    assert_eq!(process.registry.register(&library(1, &[], None)), Ok(Admission::Known(id)));
    process.registry.begin_leaving(id);
    assert!(process.registry.forget(id).is_none());
    assert_eq!(process.registry.stage(id), Stage::Registered);

    assert_eq!([1, 1, 2].map(|slot| process.unregister(slot)), [Some(id), None, None]);
    assert!(process.registry.forget(id).is_none());

    // Two threads may both find that it is gone.
    (0..2).for_each(|_| process.registry.begin_leaving(id));
    assert_eq!([(); 2].map(|()| process.registry.forget(id).is_some()), [true, false]);
    assert!(!process.registry.has_retired());
}

#[test]
fn at_exit_a_library_stays_while_others_are_closed() {
    let mut process = Process::default();
    let id = process.open(1, &KERNEL);
    process.map(2, "other.so");
    process.unregister(1);
    assert_eq!(process.look(), 0, "nothing has been unloaded");

    process.unmap(2);
    assert_eq!([process.look(), process.look()], [1, 0]);
    assert_eq!(process.registry.kernel(KEY), Some((id, 0)));
}

#[test]
fn an_object_that_looks_the_same_after_a_load_is_another_unless_it_is_the_program() {
    let mut process = Process::default();
    let [program, plugin] = [0, 1].map(|slot| process.open(slot, &[]));
    process.unregister(0);
    process.close(1);
    process.map(1, "lib1.so");

    assert_eq!(process.look(), 2);
    assert_eq!(process.registry.stage(program), Stage::Retired);
    assert_eq!(process.registry.stage(plugin), Stage::Forgotten);
}

#[test]
fn a_library_that_retires_after_the_counts_were_read_is_no_suspect() {
    let mut process = Process::default();
    let [first, _] = [1, 2].map(|slot| process.open(slot, &[]));
    process.close(1);
    let earlier = process.counts;
    process.registry.retire(identity(2), process.counts).unwrap();
    assert_eq!(process.registry.suspects(earlier), [(first, object(1).start())]);
}

#[test]
fn a_library_that_comes_back_gets_a_new_id_and_none_of_the_old_images() {
    let mut process = Process::default();
    let old = process.open(1, &KERNEL);
    assert_eq!(process.load(old, &[]), Kept);
    process.close(1);

    let new = process.open(1, &KERNEL);
    assert_eq!(process.registry.kernel(KEY), Some((new, 0)));
    assert!(process.registry.translation(new, DEVICE).is_none());
    assert_eq!(process.load(old, &[]), Refused);
    assert_eq!(process.unload(), [old]);
}

#[test]
fn a_shared_kernel_passes_to_the_next_library() {
    let mut process = Process::default();
    let [first, second] = [1, 2].map(|slot| process.open(slot, &KERNEL));
    process.close(1);
    assert_eq!(process.registry.kernel(KEY), Some((first, 0)));
    process.look();
    assert_eq!(process.registry.kernel(KEY), Some((second, 0)));
}

#[test]
fn a_plugin_hears_of_a_library_once_and_never_after_its_end() {
    let mut process = Process::default();
    let [id, other] = [1, 2].map(|slot| process.open(slot, &[]));
    assert!(process.registry.claim_announcement(other, 1));
    assert_eq!(
        [0, 2, 0].map(|it| process.registry.claim_announcement(id, it)),
        [true, true, false]
    );

    process.unregister(1);
    assert!(!process.registry.claim_announcement(id, 1));
    assert_eq!(process.registry.take_announcements(id), [0, 2]);
    assert_eq!(process.registry.take_announcements(id), []);
}

#[test]
fn of_two_threads_that_load_an_image_the_first_wins_and_it_is_ready_only_when_marked() {
    let mut process = Process::default();
    let id = process.open(1, &[]);
    assert_eq!([(); 2].map(|()| process.load(id, &[])), [Kept, Refused]);
    assert!(process.registry.ready_translation(id, DEVICE).is_none());
    process.registry.mark_ready(id, DEVICE);
    assert!(process.registry.ready_translation(id, DEVICE).is_some());
}

#[test]
fn a_live_importer_keeps_a_chain_that_ends_in_a_cycle() {
    let mut process = Process::default();
    let [a, b, c, d] = [1, 2, 3, 4].map(|slot| process.open(slot, &[]));
    for (importer, provider) in [(a, b), (b, a), (c, b), (d, c)] {
        assert_eq!(process.load(importer, &[provider]), Kept);
    }
    for slot in [1, 2, 3] {
        process.close(slot);
        process.look();
        assert_eq!(process.unload(), []);
    }

    process.close(4);
    process.look();
    assert_eq!(process.unload(), [d, c, b, a]);
}

#[test]
fn a_conflict_names_both_libraries_and_their_clauses() {
    let mut registry = Registry::default();
    registry.register(&library(0, &[], None)).unwrap();
    registry.register(&library(1, &[], Some(0x1))).unwrap();
    // `dynamic_allocators` need not agree.
    registry.register(&library(2, &[], Some(0x10))).unwrap();
    let conflict = registry.register(&library(3, &[], Some(0xC))).unwrap_err().to_string();
    let expected =
        "lib3.so requires unified_address, unified_shared_memory, but lib1.so requires nothing;";
    assert!(conflict.starts_with(expected), "{conflict}");
}
