//! Memory in which loom reports any two accesses that the runtime has not ordered.
//!
//! The words are real, since the runtime reads pointers and makes small copies by itself. loom does not
//! see those accesses, but a wrong one shows as a word that is freed or was never written, which panics.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ptr;
use std::rc::Rc;

use loom::cell::UnsafeCell;
use offramp_core::{HostAddr, HostRange};
use offramp_plugin::Failure;

use crate::common::{Memory, WORD};

/// The distance between blocks, and how many there can be.
const STRIDE: usize = 256;
const SLOTS: usize = 16;

const UNWRITTEN: usize = 0xDEAD_0001;
const FREED: usize = 0xDEAD_0002;

#[repr(align(256))]
struct Arena(#[expect(dead_code, reason = "it is used by address")] [u8; SLOTS * STRIDE]);

/// One cell for each word, by which loom follows its accesses.
type Shadow = Rc<[UnsafeCell<()>]>;

// All threads of a model take turns on one of the system's, so they share these.
std::thread_local! {
    static ARENA: usize = Box::into_raw(Box::new(Arena([0; _]))).expose_provenance();
    static BLOCKS: RefCell<BTreeMap<usize, Shadow>> = const { RefCell::new(BTreeMap::new()) };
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

fn word(address: usize) -> *mut usize {
    ptr::with_exposed_provenance_mut(address)
}

/// An address outside the arena is the runtime's own, such as the value of a pointer to attach.
fn with_shadow(address: usize, visit: impl FnOnce(&UnsafeCell<()>)) {
    if ARENA.with(|&start| (start..start + size_of::<Arena>()).contains(&address)) {
        let block = BLOCKS.with_borrow(|blocks| blocks.get(&(address - address % STRIDE)).cloned());
        visit(&block.expect("the block is freed")[address % STRIDE / WORD]);
    }
}

fn read(address: usize) -> usize {
    with_shadow(address, |cell| cell.with(drop));
    // SAFETY: the word is live, and only one of a model's threads runs at a time.
    let value = unsafe { *word(address) };
    assert!(
        value != UNWRITTEN && value != FREED,
        "the word is not copied, or is from a freed block"
    );
    value
}

fn write(address: usize, value: usize) {
    with_shadow(address, |cell| cell.with_mut(drop));
    // SAFETY: the word is live, and only one of a model's threads runs at a time.
    unsafe { *word(address) = value };
}

fn fill(start: usize, words: usize, value: usize) {
    (0..words).for_each(|index| write(start + index * WORD, value));
}

impl Memory for Watched {
    /// Too small to pool anything, so that a block is freed as soon as its entry ends.
    const SIZE: u64 = 1;

    /// Takes the lowest free address, since real addresses come back too.
    fn allocate(size: usize) -> usize {
        assert!(size <= STRIDE);
        let shadow: Shadow = (0..size / WORD).map(|_| UnsafeCell::new(())).collect();
        let start = BLOCKS.with_borrow_mut(|blocks| {
            let mut starts = (ARENA.with(|&start| start)..).step_by(STRIDE).take(SLOTS);
            let start = starts.find(|start| !blocks.contains_key(start)).unwrap();
            blocks.insert(start, shadow);
            start
        });
        fill(start, size / WORD, UNWRITTEN);
        start
    }

    unsafe fn release(address: usize) {
        let words = BLOCKS.with_borrow(|blocks| blocks.get(&address).map(|shadow| shadow.len()));
        fill(address, words.expect("the block is freed twice"), FREED);
        BLOCKS.with_borrow_mut(|blocks| blocks.remove(&address));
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
