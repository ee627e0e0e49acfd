//! The sizes, alignment and reuse of device blocks.

use offramp_core::mapping::{MapType, Plan};
use proptest::prelude::*;

use crate::common::repeatable;
use crate::machine::{Machine, PLANNED, host, item};

proptest! {
    #![proptest_config(repeatable(400))]

    #[test]
    fn a_copy_fits_its_block_and_is_aligned_as_the_original(
        objects in prop::collection::vec((0..13_u32, 0..9_usize, 1..9_usize), 1..6),
        odd_bytes in 0..3_usize,
    ) {
        let mut machine = Machine::new(1 << 20);
        for (log_alignment, index, count) in objects {
            let alignment: usize = 1 << log_alignment;
            let (start, len) = (index * alignment, count * alignment + odd_bytes);
            let items = [item(start, len, MapType::NONE)];
            machine.enter(&items);
            let copy = machine.translate(start);
            let kept = alignment.max(64);
            prop_assert_eq!(copy.0 % kept, host(start).0 % kept);
            let block = machine.device.block_of(copy);
            let size = machine.device.blocks()[&block];
            prop_assert!(copy.plus(len) <= block.plus(size));
            prop_assert!(size <= (len + len.clamp(64, 4096)) * 5 / 4);
            machine.exit(&items);
        }
    }
}

#[test]
fn a_repeated_construct_takes_its_blocks_from_the_pool() {
    let items = [item(0, 100, MapType::NONE), item(4096, 5000, MapType::NONE)];
    let mut machine = Machine::new(1 << 20);
    machine.enter(&items);
    machine.exit(&items);
    let mut plan = Plan::default();
    assert_eq!(machine.reserve(&items, &mut plan), PLANNED);
    assert_eq!(plan.shortfall().count(), 0);
}

#[test]
fn a_full_pool_keeps_the_newest_block() {
    let mut machine = Machine::new(256);
    for (len, kept) in
        [(128, vec![192]), (64, vec![192, 64]), (80, vec![64, 80]), (900, vec![64, 80])]
    {
        machine.enter(&[item(0, len, MapType::NONE)]);
        machine.exit(&[item(0, len, MapType::NONE)]);
        assert_eq!(machine.device.blocks().into_values().collect::<Vec<usize>>(), kept);
    }
}

#[test]
fn the_largest_range_is_a_shortfall_that_names_its_item() {
    let items = [item(0, 8, MapType::NONE), item(8, isize::MAX as usize, MapType::NONE)];
    let mut machine = Machine::new(0);
    let mut plan = Plan::default();
    assert_eq!(machine.reserve(&items, &mut plan), PLANNED);
    machine.supply(&mut plan, 1);
    assert!(plan.shortfall().next().unwrap().0 >= items[1].range.len());
    assert_eq!(plan.unsupplied_item(&items), Some(&items[1]));
    machine.cancel(&mut plan);
    assert_eq!(machine.device.blocks(), [].into());
}
