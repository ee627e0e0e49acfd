//! Worked cases, with the map types that compilers emit.

use offramp_core::DeviceAddr;
use offramp_core::mapping::{
    Change, Ending, Label, MapError, MapItem, MapType, Mapping, Owner, Plan,
};

use crate::machine::{Machine, PLANNED, PROGRAM_MEMORY, host, item, range, through};

#[test]
fn an_attached_pointer_survives_copies_in_both_directions() {
    let parent = [item(0, 24, MapType(0x23))];
    let old_style = vec![parent[0], through(8, 132, 8, MapType(0x13))];
    let section = MapItem { base: host(128), ..item(132, 8, MapType(0x3)) };
    let new_style = vec![parent[0], section, through(8, 132, 8, MapType(0x4000))];
    for items in [old_style, new_style] {
        let mut machine = Machine::new(0);
        machine.host.set_pointer(host(8), host(128));
        let before = machine.host.clone();
        machine.enter(&items);
        let mut plan = Plan::default();
        assert_eq!(machine.plan_update(&parent, &mut plan), PLANNED);
        machine.finish(&mut plan);
        assert_eq!(machine.device_pointer(8).plus(4), machine.translate(132));
        assert!(machine.enter(&items).steps().is_empty());
        machine.exit(&items);
        machine.exit(&items);
        assert_eq!((machine.mappings(), machine.host), (vec![], before));
    }
}

/// Each holder is pinned twice and out of order, and none of those pins is another construct's.
#[test]
fn always_attaches_in_many_holders_that_it_also_copies() {
    const HOLDERS: usize = 100_000;
    let mut machine = Machine::new(0);
    machine.host.0 = vec![0; 8 * HOLDERS + 8];
    let (always, pointee) = (MapType::ALWAYS | MapType::TO, 8 * HOLDERS);
    let holders = || (0..HOLDERS).map(|index| 8 * index);
    holders().for_each(|at| machine.host.set_pointer(host(at), host(pointee)));
    let mut items: Vec<MapItem> = holders().map(|at| item(at, 8, always)).collect();
    items.push(item(pointee, 8, MapType::NONE));
    machine.enter(&items);
    items.extend(holders().rev().map(|at| item(at, 8, always)));
    items.extend(holders().map(|at| through(at, pointee, 8, MapType::ATTACH | MapType::ALWAYS)));
    machine.enter(&items);
    for holder in [0, pointee - 8] {
        assert_eq!(machine.device_pointer(holder), machine.translate(pointee));
    }
}

/// As from a mapper whose clauses overlap, for each element of an array.
#[test]
fn many_pairs_of_overlapping_items_each_become_one_mapping() {
    const PAIRS: usize = 100_000;
    let mut machine = Machine::new(0);
    machine.host.0 = (0..16 * PAIRS).map(|offset| (offset % 199) as u8).collect();
    let pair = |index: usize| [0, 4].map(|offset| item(16 * index + offset, 8, MapType::TO));
    machine.enter(&(0..PAIRS).flat_map(pair).collect::<Vec<MapItem>>());
    let mappings = machine.mappings();
    assert_eq!(mappings.len(), PAIRS);
    for Mapping { range, device, .. } in mappings {
        assert_eq!(machine.device.bytes(device, 12), machine.host.bytes(range.start(), 12));
    }
}

#[test]
fn a_private_lambda_gets_translated_captures() {
    let mut machine = Machine::new(0);
    let lambda = item(0, 16, MapType(0xA1));
    let plan =
        machine.enter(&[lambda, item(64, 4, MapType::TO), through(8, 64, 8, MapType(0x310))]);
    let copy = DeviceAddr(plan.parameters()[0]);
    assert_eq!(machine.device.bytes(copy, 8), machine.host.bytes(host(0), 8));
    assert_eq!(machine.device.pointer(copy.plus(8)), machine.translate(64));
}

#[test]
fn an_unmapped_pointer_keeps_its_value_unless_null_is_asked_for() {
    let plan = Machine::new(0).enter(&[item(8, 0, MapType(0x40)), item(8, 0, MapType(0x8040))]);
    assert_eq!(plan.returns(), [host(8).0, 0]);
}

#[test]
fn a_pointer_between_a_base_and_its_section_translates() {
    let mut machine = Machine::new(0);
    machine.enter(&[MapItem { base: host(16), ..item(32, 8, MapType::NONE) }]);
    machine.enter(&[MapItem { base: host(160), ..item(128, 8, MapType::NONE) }]);
    let pointers = [15, 16, 160, 161].map(|offset| item(offset, 0, MapType(0x220)));
    let (before, after) = (machine.translate(32).0 - 16, machine.translate(128).0 + 32);
    assert_eq!(machine.enter(&pointers).parameters(), [host(15).0, before, after, host(161).0]);
}

#[test]
fn a_present_item_does_not_grow_a_new_entry() {
    let mut machine = Machine::new(0);
    let present = MapItem { label: Label(7), ..item(8, 16, MapType::PRESENT) };
    assert_eq!(
        machine.reserve(&[item(0, 16, MapType::TO), present], &mut Plan::default()),
        Err(MapError::Absent { requested: present.range, label: Label(7) })
    );
}

#[test]
fn a_global_ends_only_with_its_own_image() {
    let mut machine = Machine::new(0);
    machine.table.associate(range(0, 8), PROGRAM_MEMORY, Owner::Image, Label(0)).unwrap();
    machine.exit(&[item(0, 8, MapType::DELETE)]);
    assert!(matches!(machine.table.disassociate(host(0)), Err(MapError::NotAssociated { .. })));
    machine.table.forget_global(host(0), PROGRAM_MEMORY.plus(8));
    assert_eq!(machine.translate(0), PROGRAM_MEMORY);
    machine.table.forget_global(host(0), PROGRAM_MEMORY);
    assert_eq!(machine.mappings(), []);
}

#[test]
fn notes_tell_what_became_of_each_item() {
    let story = |plan: &Plan| -> Vec<(&str, usize)> {
        let verb = |change: Change| match change {
            Change::Created(_) => "created",
            Change::Found(_) => "found",
            Change::Removed(_) => "removed",
            Change::Missed(_) => "missed",
        };
        plan.notes().iter().map(|note| (verb(note.change), note.label.0)).collect()
    };
    let items = [(1, 0, 16), (2, 8, 8), (3, 64, 0)]
        .map(|(name, start, len)| MapItem { label: Label(name), ..item(start, len, MapType::TO) });
    let mut machine = Machine::new(0);
    let mut plan = Plan::default();
    plan.narrate = true;
    assert_eq!(machine.plan_enter(&items, &mut plan), PLANNED);
    assert_eq!(story(&plan), [("created", 1), ("found", 2), ("missed", 3)]);
    machine.finish(&mut plan);
    assert_eq!(machine.plan_exit(&items, Ending::Region, &mut plan), PLANNED);
    assert_eq!(story(&plan), [("missed", 3), ("removed", 1)]);
}

#[test]
fn an_association_cannot_end_while_a_region_holds_it() {
    let mut machine = Machine::new(0);
    machine.table.associate(range(0, 8), PROGRAM_MEMORY, Owner::Program, Label(0)).unwrap();
    machine.enter(&[item(0, 8, MapType::HOLD)]);
    let existing = machine.mappings()[0];
    assert_eq!(machine.table.disassociate(host(0)), Err(MapError::Held { existing }));
    machine.exit(&[item(0, 8, MapType::HOLD)]);
    assert_eq!(machine.table.disassociate(host(0)), PLANNED);
}

#[test]
fn an_implicit_item_in_one_piece_refuses_two_mappings() {
    let mut machine = Machine::new(0);
    let whole = [item(0, 32, MapType::IMPLICIT | MapType::ONE_PIECE)];
    machine.enter(&[item(8, 8, MapType::TO)]);
    machine.enter(&whole);
    machine.enter(&[item(24, 8, MapType::TO)]);
    let refusal = machine.plan_enter(&whole, &mut Plan::default());
    assert!(matches!(refusal, Err(MapError::Overlaps { .. })), "{refusal:?}");
}
