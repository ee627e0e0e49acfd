//! Memory in which loom reports any two accesses that the runtime has not ordered.
//!
//! Using a word that is freed or was never written panics too.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use loom::cell::UnsafeCell;
use offramp_core::{HostAddr, HostRange};
use offramp_plugin::Failure;

use crate::common::{Memory, WORD};

/// The distance between blocks.
const PAGE: usize = 4096;

type Block = Rc<[UnsafeCell<Option<usize>>]>;

// All threads of a model take turns on one of the system's, so they share these.
std::thread_local! {
    static BLOCKS: RefCell<BTreeMap<usize, Block>> = const { RefCell::new(BTreeMap::new()) };
    static NEXT_COPY_FAILS: Cell<bool> = const { Cell::new(false) };
}

pub struct Watched;

pub fn reset() {
    BLOCKS.take();
    NEXT_COPY_FAILS.set(false);
}

pub fn fail_next_copy() {
    NEXT_COPY_FAILS.set(true);
}

/// How many arrays, device copies and images there are.
pub fn blocks() -> usize {
    BLOCKS.with_borrow(BTreeMap::len)
}

pub fn array(values: &[usize]) -> HostRange {
    let start = Watched::allocate(size_of_val(values));
    values.iter().enumerate().for_each(|(index, &value)| write(start + index * WORD, value));
    HostRange::new(HostAddr(start), size_of_val(values)).unwrap()
}

pub fn values(array: HostRange) -> Vec<usize> {
    (array.start().0..array.end().0).step_by(WORD).map(read).collect()
}

fn with_word<T>(address: usize, visit: impl FnOnce(&UnsafeCell<Option<usize>>) -> T) -> T {
    let block = BLOCKS.with_borrow(|blocks| blocks.get(&(address / PAGE)).cloned());
    visit(&block.expect("the block is freed")[address % PAGE / WORD])
}

fn read(address: usize) -> usize {
    // SAFETY: loom has checked that no write is concurrent.
    with_word(address, |cell| cell.with(|word| unsafe { *word })).expect("the word is not copied")
}

fn write(address: usize, value: usize) {
    // SAFETY: loom has checked that no access is concurrent.
    with_word(address, |cell| cell.with_mut(|word| unsafe { *word = Some(value) }));
}

impl Memory for Watched {
    /// Too small to pool anything, so that a block is freed as soon as its entry ends.
    const SIZE: u64 = 1;

    /// Takes the lowest free address, since real addresses come back too.
    fn allocate(size: usize) -> usize {
        let block: Block = (0..size / WORD).map(|_| UnsafeCell::new(None)).collect();
        BLOCKS.with_borrow_mut(|blocks| {
            let page = (1..).find(|page| !blocks.contains_key(page)).unwrap();
            blocks.insert(page, block);
            page * PAGE
        })
    }

    unsafe fn release(address: usize) {
        let block = BLOCKS.with_borrow_mut(|blocks| blocks.remove(&(address / PAGE)));
        block.expect("the block is freed twice").iter().for_each(|cell| cell.with_mut(drop));
    }

    unsafe fn copy(to: usize, from: usize, size: usize) -> Result<(), Failure> {
        if NEXT_COPY_FAILS.take() {
            return Err(Failure::new("the link is down"));
        }
        (0..size).step_by(WORD).for_each(|offset| write(to + offset, read(from + offset)));
        Ok(())
    }

    unsafe fn increment(word: usize) {
        write(word, read(word) + 1);
    }
}
