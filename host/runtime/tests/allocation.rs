//! A warm launch stays off the heap.
#![cfg(not(loom))]

mod common;
#[path = "common/heap.rs"]
mod heap;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use offramp_core::mapping::{MapItem, MapType};
use offramp_core::{HostAddr, HostRange};
use offramp_runtime::internal::Runtime;

use crate::common::{Client, Construct, WORD, incrementing, item, kernel, library};
use crate::heap::Heap;

/// Enough for a thread to take a lease.
const WARM_UP: usize = 20;
const LAUNCHES: usize = 100;
const WORDS_IN_4_KIB: usize = 4096 / WORD;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: both functions forward to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn runtime() -> Runtime {
    let runtime = common::runtime::<Heap>();
    // SAFETY: the library has no variables, and its image is never run.
    unsafe { runtime.register(library(0)) }.unwrap();
    runtime
}

fn range_of(words: &mut [usize]) -> HostRange {
    HostRange::new(HostAddr(words.as_mut_ptr().expose_provenance()), size_of_val(words)).unwrap()
}

/// How many allocations the warm launches make.
fn warm_allocations(client: &mut Client<'_>, items: &[MapItem]) -> usize {
    let mut allocations_in = |launches: usize| {
        let before = ALLOCATIONS.get();
        (0..launches).for_each(|_| client.run(Construct::Target(kernel(0)), items).unwrap());
        ALLOCATIONS.get() - before
    };
    assert!(allocations_in(WARM_UP) > 0, "the first launch loads an image, so the count is wrong");
    allocations_in(LAUNCHES)
}

#[test]
fn a_warm_launch_with_no_items_allocates_nothing() {
    assert_eq!(warm_allocations(&mut Client::new(&runtime()), &[]), 0);
}

#[test]
fn a_warm_launch_on_resident_items_allocates_nothing() {
    let (runtime, mut words) = (runtime(), [0; 8]);
    let (mut client, array) = (Client::new(&runtime), range_of(&mut words));
    client.run(Construct::Enter, &[item(array, MapType::TO)]).unwrap();
    assert_eq!(warm_allocations(&mut client, &incrementing(array, 3)), 0);
    client.run(Construct::Exit, &[item(array, MapType::FROM)]).unwrap();
    assert_eq!(words[3], WARM_UP + LAUNCHES);
}

/// The table is a tree, so how full it is decides whether a new entry needs a new node.
#[test]
fn a_warm_round_trip_allocates_nothing_however_full_the_table_is() {
    let mut allocating: Vec<(usize, usize)> = Vec::new();
    for residents in 0..40 {
        for below in 0..=residents {
            let (runtime, mut words) = (runtime(), vec![0; WORDS_IN_4_KIB + residents]);
            let mut client = Client::new(&runtime);
            let (low, rest) = words.split_at_mut(below);
            let (array, high) = rest.split_at_mut(WORDS_IN_4_KIB);
            for word in low.chunks_mut(1).chain(high.chunks_mut(1)) {
                client.run(Construct::Enter, &[item(range_of(word), MapType::TO)]).unwrap();
            }
            if warm_allocations(&mut client, &incrementing(range_of(array), 500)) > 0 {
                allocating.push((residents, below));
            }
            assert_eq!(array[500], WARM_UP + LAUNCHES);
        }
    }
    assert_eq!(allocating, []);
}
