//! Constructs that overlap in time, as plain sequences of calls.

use offramp_core::mapping::{Ending, Label, MapItem, MapType, Owner, Plan, Progress};

use crate::machine::{BLOCKED, Machine, PLANNED, PROGRAM_MEMORY, host, item, range, through};

/// A structure whose first member points at the array.
fn parent(kind: MapType) -> MapItem {
    item(0, 32, kind)
}

fn array(kind: MapType) -> MapItem {
    item(128, 32, kind)
}

fn attached_array() -> MapItem {
    through(0, 128, 32, MapType::TO | MapType::POINTER_AND_OBJECT)
}

fn attach() -> MapItem {
    through(0, 128, 8, MapType::ATTACH | MapType::ALWAYS)
}

/// A machine with no pool, so that its blocks are exactly those in use.
fn machine_with(items: &[MapItem]) -> Machine {
    let mut machine = Machine::new(0);
    machine.host.set_pointer(host(0), host(128));
    machine.enter(items);
    machine
}

#[track_caller]
fn reserved(machine: &mut Machine, items: &[MapItem]) -> Plan {
    let mut plan = Plan::default();
    assert_eq!(machine.reserve(items, &mut plan), PLANNED);
    plan
}

#[track_caller]
fn entering(machine: &mut Machine, items: &[MapItem]) -> Plan {
    let mut plan = reserved(machine, items);
    machine.fill(items, &mut plan);
    plan
}

#[track_caller]
fn exiting(machine: &mut Machine, items: &[MapItem]) -> Plan {
    let mut plan = Plan::default();
    assert_eq!(machine.plan_exit(items, Ending::Standalone, &mut plan), PLANNED);
    plan
}

#[track_caller]
fn updating(machine: &mut Machine, items: &[MapItem]) -> Plan {
    let mut plan = Plan::default();
    assert_eq!(machine.plan_update(items, &mut plan), PLANNED);
    plan
}

/// Every way to use the parent must wait, and undo what it did for an earlier item.
#[track_caller]
fn assert_parent_blocks(machine: &mut Machine) {
    let bystander = item(256, 8, MapType::TO | MapType::FROM | MapType::ALWAYS);
    machine.enter(&[bystander]);
    let before = machine.mappings();
    let mut plan = Plan::default();
    for user in [parent(MapType::TO), item(24, 16, MapType::IMPLICIT), item(8, 0, MapType::NONE)] {
        let items = [bystander, user];
        assert_eq!(
            machine.reserve(&[item(200, 8, MapType::TO), bystander, user], &mut plan),
            BLOCKED
        );
        assert_eq!(machine.plan_exit(&items, Ending::Standalone, &mut plan), BLOCKED);
        assert_eq!(machine.plan_update(&items, &mut plan), BLOCKED);
    }
    assert_eq!(machine.reserve(&[attach()], &mut plan), BLOCKED);
    assert_eq!(machine.table.mapping_at(host(8)), (Progress::Blocked, None));
    assert_eq!(machine.mappings(), before);
    machine.exit(&[bystander]);
}

#[track_caller]
fn assert_empty(machine: &Machine) {
    assert_eq!((machine.mappings(), machine.device.blocks()), (vec![], [].into()));
}

#[test]
fn a_filling_entry_blocks_others_until_the_commit() {
    let items = [parent(MapType::TO)];
    let mut machine = machine_with(&[]);
    let mut first = reserved(&mut machine, &items);
    assert_parent_blocks(&mut machine);
    machine.fill(&items, &mut first);
    assert_parent_blocks(&mut machine);
    machine.finish(&mut first);
    assert!(machine.enter(&items).steps().is_empty());
    assert_eq!(machine.table.mapping_at(host(8)).1.unwrap().counts.dynamic, 2);
}

#[test]
fn an_attaching_entry_blocks_others_until_the_commit() {
    let mut machine = machine_with(&[parent(MapType::TO)]);
    let mut first = entering(&mut machine, &[attached_array()]);
    assert_parent_blocks(&mut machine);
    machine.finish(&mut first);
    assert!(machine.enter(&[attached_array()]).steps().is_empty());
    assert_eq!(machine.device_pointer(0), machine.translate(128));
}

#[test]
fn a_draining_entry_blocks_others_who_then_map_what_it_copied_back() {
    let mut machine = machine_with(&[parent(MapType::TO)]);
    machine.device.bytes(machine.translate(8), 1)[0] = 42;
    let mut first = exiting(&mut machine, &[parent(MapType::FROM)]);
    assert_parent_blocks(&mut machine);
    machine.finish(&mut first);
    assert_empty(&machine);
    machine.enter(&[parent(MapType::TO)]);
    assert_eq!(machine.device.bytes(machine.translate(8), 1), [42]);
}

#[test]
fn an_attachment_waits_for_its_pointee_to_fill() {
    let mut machine = machine_with(&[parent(MapType::TO)]);
    let mut first = entering(&mut machine, &[array(MapType::TO)]);
    assert_eq!(machine.reserve(&[attach()], &mut Plan::default()), BLOCKED);
    machine.finish(&mut first);
    machine.enter(&[attach()]);
    assert_eq!(machine.device_pointer(0), machine.translate(128));
}

#[test]
fn an_attachment_waits_for_copies_that_do_not_know_of_it() {
    let mut machine = machine_with(&[parent(MapType::TO)]);
    let items = [parent(MapType::TO | MapType::ALWAYS), attached_array()];
    let mut update = updating(&mut machine, &[parent(MapType::FROM)]);
    assert_eq!(machine.reserve(&items, &mut Plan::default()), BLOCKED);
    machine.finish(&mut update);
    machine.enter(&items);
    assert_eq!(machine.device_pointer(0), machine.translate(128));
}

#[test]
fn an_attachment_waits_for_a_copy_back_that_is_queued_behind_a_kernel() {
    let mut machine = machine_with(&[parent(MapType::TO)]);
    let items = [parent(MapType::FROM | MapType::ALWAYS)];
    let (mut region, mut downloads) = (entering(&mut machine, &items), Vec::new());
    machine.table.foresee_exit(&items, &mut region, &mut downloads);
    assert_eq!(downloads.len(), 1);

    assert_eq!(machine.reserve(&[attached_array()], &mut Plan::default()), BLOCKED);
    machine.finish(&mut region);
    machine.enter(&[attached_array()]);
    assert_eq!(machine.device_pointer(0), machine.translate(128));
}

#[test]
fn a_copy_back_is_not_queued_early_while_a_pointer_is_being_attached() {
    let mut machine = machine_with(&[parent(MapType::TO)]);
    let items = [parent(MapType::FROM | MapType::ALWAYS)];
    let mut region = reserved(&mut machine, &items);
    reserved(&mut machine, &[attached_array()]);

    let mut downloads = Vec::new();
    machine.fill(&items, &mut region);
    machine.table.foresee_exit(&items, &mut region, &mut downloads);
    assert!(downloads.is_empty());
}

#[test]
fn a_pinned_entry_can_be_shared_but_cannot_end() {
    type Start = fn(&mut Machine, &[MapItem]) -> Plan;
    let copy = [parent(MapType::TO | MapType::FROM | MapType::ALWAYS)];
    let delete = [parent(MapType::DELETE)];
    for start in [updating as Start, entering, exiting] {
        let mut machine = machine_with(&copy);
        machine.enter(&copy);
        let mut first = start(&mut machine, &copy);
        let mut second = updating(&mut machine, &copy);
        machine.enter(&copy);
        machine.exit(&copy);
        for pin in [&mut first, &mut second] {
            let answer = machine.plan_exit(&delete, Ending::Standalone, &mut Plan::default());
            assert_eq!(answer, BLOCKED);
            machine.finish(pin);
        }
        machine.exit(&delete);
        assert_empty(&machine);
    }
}

#[test]
fn a_pinned_association_cannot_end() {
    let mut machine = machine_with(&[]);
    machine.table.associate(range(0, 32), PROGRAM_MEMORY, Owner::Program, Label(0)).unwrap();
    let mut update = updating(&mut machine, &[parent(MapType::TO)]);
    assert_eq!(machine.table.disassociate(host(0)), BLOCKED);
    machine.finish(&mut update);
    assert_eq!(machine.table.disassociate(host(0)), PLANNED);
    assert_empty(&machine);
}

#[test]
fn a_region_holds_its_references_until_its_end_takes_effect() {
    let items = [parent(MapType::FROM)];
    let mut machine = machine_with(&[]);
    let mut region = machine.enter(&items);
    let mut update = updating(&mut machine, &items);
    assert_eq!(machine.plan_exit(&items, Ending::Region, &mut region), BLOCKED);
    assert!(region.holds_anything());
    machine.finish(&mut update);
    assert_eq!(machine.plan_exit(&items, Ending::Region, &mut region), PLANNED);
    assert!(!region.holds_anything());
    machine.finish(&mut region);
    assert_empty(&machine);
}

#[test]
fn a_reservation_keeps_an_entry_that_its_maker_leaves() {
    let items = [parent(MapType::TO | MapType::PARAMETER), array(MapType::TO)];
    let mut machine = machine_with(&items[..1]);
    let copy = machine.translate(0);
    let mut plan = reserved(&mut machine, &items);
    machine.exit(&items[..1]);
    machine.fill(&items, &mut plan);
    assert_eq!((plan.parameters(), plan.steps().len()), (&[copy.0][..], 1));
}

#[test]
fn a_cancel_keeps_references_taken_since_the_reservation() {
    let mut machine = machine_with(&[parent(MapType::TO)]);
    let mut plan = reserved(&mut machine, &[parent(MapType::TO), array(MapType::TO)]);
    machine.enter(&[parent(MapType::TO)]);
    machine.cancel(&mut plan);
    assert_eq!(machine.table.mappings().map(|m| m.counts.dynamic).collect::<Vec<u64>>(), [2]);
}

#[test]
fn a_cancel_ends_an_entry_that_only_it_still_held() {
    let mut machine = machine_with(&[parent(MapType::TO)]);
    let mut plan = reserved(&mut machine, &[parent(MapType::TO), array(MapType::TO)]);
    machine.exit(&[parent(MapType::NONE)]);
    machine.cancel(&mut plan);
    assert_empty(&machine);
}

#[test]
fn an_entry_that_a_cancel_leaves_in_use_ends_with_that_use() {
    let users: [fn(&mut Machine) -> Plan; 2] = [
        |machine| updating(machine, &[parent(MapType::TO)]),
        |machine| entering(machine, &[attach()]),
    ];
    for start in users {
        let mut machine = machine_with(&[parent(MapType::TO), array(MapType::TO)]);
        let mut plan = reserved(&mut machine, &[parent(MapType::TO), item(64, 8, MapType::TO)]);
        machine.exit(&[parent(MapType::NONE)]);
        let mut user = start(&mut machine);
        machine.cancel(&mut plan);
        machine.finish(&mut user);
        machine.exit(&[array(MapType::NONE)]);
        assert_empty(&machine);
    }
}

#[test]
fn a_region_leaves_alone_the_successor_of_an_entry_deleted_before_its_fill() {
    let items = [parent(MapType::TO | MapType::FROM), array(MapType::TO)];
    let mut machine = machine_with(&items[..1]);
    let mut plan = reserved(&mut machine, &items);
    machine.exit(&[parent(MapType::DELETE)]);
    machine.enter(&items[..1]);
    let successor = machine.mappings()[0];
    machine.fill(&items, &mut plan);
    machine.finish(&mut plan);
    assert_eq!(machine.plan_exit(&items, Ending::Region, &mut plan), PLANNED);
    machine.finish(&mut plan);
    assert_eq!(machine.mappings(), [successor]);
}

#[test]
fn a_pointer_does_not_translate_by_an_entry_that_has_no_memory_yet() {
    let items = [parent(MapType::TO), item(128, 0, MapType::PARAMETER)];
    let mut machine = machine_with(&[]);
    let mut plan = reserved(&mut machine, &items);
    reserved(&mut machine, &[array(MapType::TO)]);
    machine.fill(&items, &mut plan);
    assert_eq!(plan.parameters(), [host(128).0]);
}

#[test]
fn a_pointer_keeps_its_host_value_if_its_pointee_ends_before_the_fill() {
    let items = [parent(MapType::NONE), attach()];
    let mut machine = machine_with(&[array(MapType::TO)]);
    let mut plan = reserved(&mut machine, &items);
    machine.exit(&[array(MapType::NONE)]);
    machine.fill(&items, &mut plan);
    machine.finish(&mut plan);
    assert_eq!(machine.device_pointer(0).0, host(128).0);
}

#[test]
fn a_trim_before_the_fill_spares_the_blocks_that_were_reserved() {
    let items = [parent(MapType::TO), array(MapType::TO)];
    let mut machine = Machine::new(1 << 20);
    machine.enter(&items);
    machine.exit(&items);
    let mut plan = reserved(&mut machine, &items[..1]);
    machine.trim();
    machine.fill(&items[..1], &mut plan);
    machine.finish(&mut plan);
    assert_eq!(machine.device.blocks().into_keys().collect::<Vec<_>>(), [machine.translate(0)]);
}

#[test]
fn abandoning_drops_half_copied_entries_and_pins() {
    let mut machine = machine_with(&[parent(MapType::TO), array(MapType::TO)]);
    updating(&mut machine, &[parent(MapType::TO)]);
    exiting(&mut machine, &[array(MapType::FROM)]);
    entering(&mut machine, &[item(64, 8, MapType::TO)]);
    reserved(&mut machine, &[item(96, 8, MapType::TO)]);
    let mut plan = Plan::default();
    machine.table.abandon_constructs(&mut plan);
    machine.free_surplus(&mut plan);
    assert_eq!(machine.table.mappings().map(|m| m.range).collect::<Vec<_>>(), [range(0, 32)]);
    machine.exit(&[parent(MapType::FROM)]);
    assert_empty(&machine);
}

#[test]
fn a_pointer_write_that_never_ran_is_planned_again() {
    let endings: [fn(&mut Machine, &mut Plan); 2] =
        [Machine::cancel, |machine, _| machine.table.abandon_constructs(&mut Plan::default())];
    for give_up in endings {
        let mut machine = machine_with(&[parent(MapType::TO), array(MapType::TO)]);
        let mut plan = entering(&mut machine, &[attached_array()]);
        give_up(&mut machine, &mut plan);
        machine.enter(&[attached_array()]);
        assert_eq!(machine.device_pointer(0), machine.translate(128));
    }
}
