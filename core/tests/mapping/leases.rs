//! Leases: what earns one, what it blocks, and what its end leaves behind.

use offramp_core::mapping::{Ending, Label, Lease, MapItem, MapType, Owner, Plan, Progress};

use crate::machine::{BLOCKED, Machine, PLANNED, PROGRAM_MEMORY, host, item, range, through};

fn array(kind: MapType) -> MapItem {
    item(64, 32, kind)
}

fn argument() -> MapItem {
    array(MapType::TO | MapType::FROM | MapType::PARAMETER)
}

/// A machine with no pool, so that its blocks are exactly those in use.
fn machine_with_array() -> Machine {
    let mut machine = Machine::new(0);
    machine.enter(&[array(MapType::TO)]);
    machine
}

fn lease(machine: &mut Machine, items: &[MapItem]) -> Option<Lease> {
    machine.table.lease(items, &mut Vec::new())
}

fn end(machine: &mut Machine, lease: Lease, is_running: bool) {
    let mut plan = Plan::default();
    machine.table.end_lease(lease, is_running, &mut plan);
    machine.free_surplus(&mut plan);
}

fn references(machine: &Machine) -> Vec<u64> {
    machine.mappings().iter().map(|mapping| mapping.counts.dynamic).collect()
}

#[test]
fn a_lease_gives_the_parameters_of_a_region_and_takes_no_reference() {
    let mut machine = machine_with_array();
    let items = [
        through(48, 72, 8, MapType::TO | MapType::PARAMETER),
        item(7, 0, MapType::LITERAL | MapType::PARAMETER),
        array(MapType::TO),
        item(80, 0, MapType::IMPLICIT | MapType::PARAMETER),
    ];
    let mut parameters = vec![1];
    assert!(machine.table.lease(&items, &mut parameters).is_some());
    assert_eq!(references(&machine), [1]);
    assert_eq!(parameters, machine.enter(&items).parameters());
    assert_eq!(parameters.len(), 3);
}

#[test]
fn a_region_that_would_do_more_than_count_gets_no_lease_and_pins_nothing() {
    let mut machine = machine_with_array();
    for other in [
        item(128, 8, MapType::TO),
        item(88, 16, MapType::TO),
        item(128, 0, MapType::PARAMETER),
        array(MapType::ALWAYS | MapType::TO),
        array(MapType::HOLD),
        array(MapType::PRIVATE),
        array(MapType::POINTER_AND_OBJECT),
    ] {
        assert!(lease(&mut machine, &[argument(), other]).is_none(), "{other:?}");
    }
    machine.exit(&[argument()]);
    assert_eq!(machine.mappings(), []);
}

#[test]
fn data_that_is_being_filled_or_drained_gets_no_lease() {
    let (mut machine, mut plan) = (Machine::new(0), Plan::default());
    assert_eq!(machine.plan_enter(&[argument()], &mut plan), PLANNED);
    assert!(lease(&mut machine, &[argument()]).is_none());
    machine.finish(&mut plan);
    assert_eq!(machine.plan_exit(&[argument()], Ending::Region, &mut plan), PLANNED);
    assert!(lease(&mut machine, &[argument()]).is_none());
}

#[test]
fn a_lease_blocks_only_the_exit_that_would_end_its_entry() {
    let (mut machine, mut plan) = (machine_with_array(), Plan::default());
    let held = lease(&mut machine, &[argument()]).unwrap();
    machine.enter(&[argument()]);
    assert_eq!(
        machine.plan_exit(&[array(MapType::DELETE)], Ending::Standalone, &mut plan),
        BLOCKED
    );
    machine.exit(&[argument()]);
    assert_eq!(machine.plan_update(&[argument()], &mut plan), PLANNED);
    machine.finish(&mut plan);
    assert_eq!(machine.plan_exit(&[argument()], Ending::Standalone, &mut plan), BLOCKED);
    end(&mut machine, held, false);
    machine.exit(&[argument()]);
    assert_eq!((machine.mappings().len(), machine.device.blocks().len()), (0, 0));
}

#[test]
fn a_lease_blocks_attaching_and_disassociating() {
    let mut machine = machine_with_array();
    machine.host.set_pointer(host(64), host(128));
    machine.table.associate(range(200, 8), PROGRAM_MEMORY, Owner::Program, Label(0)).unwrap();
    let attached = through(64, 128, 8, MapType::TO | MapType::POINTER_AND_OBJECT);
    let held = lease(&mut machine, &[argument(), item(200, 8, MapType::TO)]).unwrap();
    assert_eq!(machine.reserve(&[attached], &mut Plan::default()), BLOCKED);
    assert_eq!(machine.table.disassociate(host(200)), Ok(Progress::Blocked));
    end(&mut machine, held, false);
    machine.enter(&[attached]);
    assert_eq!(machine.table.disassociate(host(200)), Ok(Progress::Planned));
}

#[test]
fn a_running_region_gets_one_reference_for_each_entry_and_copies_back_last() {
    let mut machine = machine_with_array();
    let items = [argument(), item(72, 8, MapType::TO)];
    let held = lease(&mut machine, &items).unwrap();
    end(&mut machine, held, true);
    assert_eq!(references(&machine), [2]);
    machine.exit(&[array(MapType::FROM)]);
    let copy = machine.translate(64);
    machine.device.bytes(copy, 1)[0] = 0xAB;
    machine.exit(&items);
    assert_eq!(machine.host.bytes(host(64), 1), [0xAB]);
    assert_eq!(machine.mappings(), []);
}

#[test]
fn ending_a_lease_frees_an_entry_that_only_it_kept() {
    let (mut machine, mut plan) = (machine_with_array(), Plan::default());
    assert_eq!(machine.reserve(&[argument()], &mut plan), PLANNED);
    machine.exit(&[array(MapType::NONE)]);
    let held = lease(&mut machine, &[argument()]).unwrap();
    machine.cancel(&mut plan);
    assert_eq!(references(&machine), [0]);
    assert!(lease(&mut machine, &[argument()]).is_none());
    end(&mut machine, held, false);
    assert_eq!((machine.mappings().len(), machine.device.blocks().len()), (0, 0));
}

#[test]
fn a_lease_that_outlives_its_entry_leaves_the_next_one_alone() {
    let mut machine = Machine::new(0);
    machine.table.associate(range(64, 32), PROGRAM_MEMORY, Owner::Image, Label(0)).unwrap();
    let held = lease(&mut machine, &[argument()]).unwrap();
    machine.table.forget_global(host(64), PROGRAM_MEMORY);
    machine.enter(&[argument()]);
    end(&mut machine, held, true);
    assert_eq!(references(&machine), [1]);
}
