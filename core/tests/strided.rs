//! The runs of a section, against nested loops.

mod common;

use offramp_core::mapping::{Dimension, Runs};
use proptest::collection::vec;
use proptest::prelude::*;

fn nested_loops(dimensions: &[Dimension], start: usize) -> Vec<usize> {
    let Some((outer, inner)) = dimensions.split_first() else { return vec![start] };
    let position = |index: usize| start + outer.offset + index * outer.stride;
    (0..outer.count).flat_map(|index| nested_loops(inner, position(index))).collect()
}

fn bytes(runs: Runs) -> Vec<usize> {
    let len = runs.run_len();
    runs.flat_map(|start| start..start + len).collect()
}

/// Sections of an array of up to five dimensions, many of which are taken whole.
fn sections() -> impl Strategy<Value = (Vec<Dimension>, usize)> {
    let count = prop_oneof![1 => Just(0), 20 => 1..4_usize];
    let gaps = prop_oneof![Just((0, 1, 0)), (0..3_usize, 1..3_usize, 0..2_usize)];
    (vec((count, gaps), 0..6), 0..5_usize).prop_map(|(shape, element)| {
        let mut size = element;
        let mut dimensions: Vec<Dimension> = Vec::new();
        for (count, (first, step, after)) in shape {
            dimensions.insert(0, Dimension { offset: first * size, count, stride: step * size });
            size *= first + count * step + after;
        }
        (dimensions, element)
    })
}

proptest! {
    #![proptest_config(common::repeatable(1000))]

    #[test]
    fn runs_start_where_nested_loops_go((dimensions, element) in sections()) {
        let expected = if element == 0 { vec![] } else { nested_loops(&dimensions, 0) };
        let runs = Runs::new(dimensions, element);
        prop_assert_eq!(runs.run_len(), element);
        prop_assert_eq!(runs.collect::<Vec<usize>>(), expected);
    }

    #[test]
    fn joined_runs_are_the_same_bytes_in_the_longest_pieces((dimensions, element) in sections()) {
        let starts = nested_loops(&dimensions, 0).into_iter();
        let expected: Vec<usize> = starts.flat_map(|start| start..start + element).collect();
        let joined = Runs::new(dimensions, element).joined();
        if let Some(&first) = expected.first() {
            let contiguous = expected.iter().zip(first..).take_while(|&(&a, b)| a == b).count();
            prop_assert_eq!(joined.run_len(), contiguous);
        }
        prop_assert_eq!(bytes(joined), expected);
    }
}

#[test]
fn a_negative_stride_walks_backwards() {
    let outer = Dimension { offset: 0, count: 2, stride: 100 };
    let inner = Dimension { offset: 8, count: 3, stride: 4_usize.wrapping_neg() };
    let runs = Runs::new([outer, inner], 4).joined();
    assert_eq!(runs.collect::<Vec<usize>>(), [8, 4, 0, 108, 104, 100]);
}

#[test]
fn a_run_too_long_to_measure_is_not_joined() {
    let runs = Runs::new([Dimension { offset: 0, count: usize::MAX, stride: 8 }], 8).joined();
    assert_eq!(runs.run_len(), 8);
    assert_eq!(runs.take(2).collect::<Vec<usize>>(), [0, 8]);
}
