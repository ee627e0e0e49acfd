//! Models of the locking: loom runs the real runtime in each order that two threads can take its
//! locks and lease flags.
#![cfg(loom)]

mod common;
#[path = "locking/watched.rs"]
mod watched;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use loom::thread::JoinHandle;
use offramp_core::HostRange;
use offramp_core::mapping::{Label, MapType, Mapping};
use offramp_core::registry::{Entry, EntryKind, Library, LibraryId};
use offramp_runtime::internal::Runtime;

use crate::common::{Client, Construct, incrementing, item, kernel, library};
use crate::watched::{Watched, array, blocks, values};

/// Bounds the models that register, which take too many locks to try every order.
const PREEMPTIONS: Option<usize> = Some(3);
const EVERY_ORDER: Option<usize> = None;

/// Runs `model` on a new runtime in each order, and returns the distinct results.
fn explore<T: Ord + Send + 'static>(
    preemptions: Option<usize>,
    model: fn(&Arc<Runtime>) -> T,
) -> Vec<T> {
    let results: Arc<Mutex<BTreeSet<T>>> = Arc::default();
    let (mut builder, seen) = (loom::model::Builder::new(), Arc::clone(&results));
    builder.preemption_bound = preemptions;
    builder.check(move || {
        watched::reset();
        let result = spawn(move || model(&Arc::new(common::runtime::<Watched>()))).join();
        seen.lock().unwrap().insert(result.unwrap());
    });
    std::mem::take(&mut *results.lock().unwrap()).into_iter().collect()
}

/// loom's own stacks are too small for a debug build of the runtime.
fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 17).spawn(work).unwrap()
}

fn beside<T: Send + 'static>(
    runtime: &Arc<Runtime>,
    work: impl FnOnce(&Runtime) -> T + Send + 'static,
) -> JoinHandle<T> {
    let runtime = Arc::clone(runtime);
    spawn(move || work(&runtime))
}

fn register(runtime: &Runtime, library: Library) -> LibraryId {
    // SAFETY: `Watched` checks every address.
    unsafe { runtime.register(library) }.unwrap()
}

/// Registers library 0 and loads its image, which is one block.
fn warm(runtime: &Runtime) -> Client<'_> {
    register(runtime, library(0));
    let mut client = Client::new(runtime);
    client.run(Construct::Target(kernel(0)), &[]).unwrap();
    client
}

fn increment(client: &mut Client<'_>, array: HostRange, index: usize) {
    client.run(Construct::Target(kernel(0)), &incrementing(array, index)).unwrap();
}

fn library_with_variable(number: usize, host: HostRange) -> Library {
    let mut library = library(number);
    let (name, kind) = (c"variable".into(), EntryKind::Variable);
    library.entries.push(Entry { host, name, kind, label: Label(0) });
    library
}

fn catch_up(runtime: &Runtime) {
    runtime.catch_up(runtime.device(0).unwrap()).unwrap();
}

fn mappings(runtime: &Runtime) -> Vec<Mapping> {
    runtime.device(0).unwrap().mappings()
}

#[test]
fn threads_that_map_one_range_see_it_whole_and_lose_no_copy_back() {
    let results = explore(EVERY_ORDER, |runtime| {
        let (mut client, shared) = (warm(runtime), array(&[10, 20]));
        let other = beside(runtime, move |runtime| increment(&mut Client::new(runtime), shared, 1));
        increment(&mut client, shared, 0);
        other.join().unwrap();
        (values(shared), blocks())
    });
    assert_eq!(results, [(vec![11, 21], 2)]);
}

#[test]
fn data_whose_upload_failed_is_never_found_present() {
    let results = explore(EVERY_ORDER, |runtime| {
        warm(runtime);
        let shared = array(&[10]);
        let launch = move |runtime: &Runtime| {
            Client::new(runtime).run(Construct::Target(kernel(0)), &incrementing(shared, 0)).is_ok()
        };
        watched::fail_next_copy();
        let other = beside(runtime, launch);
        (launch(runtime), other.join().unwrap(), values(shared), blocks())
    });
    assert_eq!(results, [(false, true, vec![11], 2), (true, false, vec![11], 2)]);
}

#[test]
fn an_update_against_an_exit_copies_all_or_nothing() {
    let results = explore(EVERY_ORDER, |runtime| {
        let (mut client, shared) = (warm(runtime), array(&[10, 20]));
        client.run(Construct::Enter, &[item(shared, MapType::TO)]).unwrap();
        (0..2).for_each(|index| increment(&mut client, shared, index));
        let other = beside(runtime, move |runtime| {
            Client::new(runtime).run(Construct::Update, &[item(shared, MapType::FROM)]).unwrap();
        });
        client.run(Construct::Exit, &[item(shared, MapType::NONE)]).unwrap();
        other.join().unwrap();
        (values(shared), blocks())
    });
    assert_eq!(results, [(vec![10, 20], 2), (vec![11, 21], 2)]);
}

#[test]
fn a_lease_against_an_exit_loses_no_launch() {
    let results = explore(EVERY_ORDER, |runtime| {
        let (mut client, shared) = (warm(runtime), array(&[0, 0]));
        client.run(Construct::Enter, &[item(shared, MapType::TO)]).unwrap();
        // Under loom, one launch on resident data earns a lease.
        increment(&mut client, shared, 0);
        let other = beside(runtime, move |runtime| {
            Client::new(runtime).run(Construct::Exit, &[item(shared, MapType::FROM)]).unwrap();
        });
        increment(&mut client, shared, 1);
        increment(&mut client, shared, 0);
        other.join().unwrap();
        (values(shared), blocks())
    });
    assert_eq!(results, [(vec![2, 1], 2)]);
}

#[test]
fn threads_that_race_to_load_an_image_keep_exactly_one() {
    let results = explore(PREEMPTIONS, |runtime| {
        register(runtime, library(0));
        let find = |runtime: &Runtime| runtime.find_kernel(runtime.device(0).unwrap(), kernel(0));
        let other = beside(runtime, find);
        let handle = find(runtime).unwrap();
        assert_eq!(other.join().unwrap().unwrap(), handle);
        assert_eq!(blocks(), 1);
        runtime.unregister(library(0).identity);
        assert_eq!(blocks(), 0);
        handle
    });
    assert_eq!(results.len(), 2, "the first image loaded wins in some orders, and loses in others");
}

#[test]
fn a_registration_against_a_launch_has_its_variable_mapped_before_its_kernel_runs() {
    let results = explore(PREEMPTIONS, |runtime| {
        let (mut client, variable) = (warm(runtime), array(&[10]));
        // So that the launch has to catch up, and may do so on either side of the registration.
        register(runtime, library(2));
        let other = beside(runtime, move |runtime| {
            register(runtime, library_with_variable(1, variable));
            let mut client = Client::new(runtime);
            client.run(Construct::Update, &[item(variable, MapType::TO)]).unwrap();
            client.run(Construct::Target(kernel(1)), &incrementing(variable, 0)).unwrap();
            // Had the region made a copy of its own, it would have copied that back.
            assert_eq!(values(variable), [10]);
        });
        client.run(Construct::Target(kernel(0)), &[]).unwrap();
        other.join().unwrap();
        client.run(Construct::Update, &[item(variable, MapType::FROM)]).unwrap();
        (values(variable), blocks())
    });
    assert_eq!(results, [(vec![11], 3)]);
}

#[test]
fn a_library_that_goes_while_a_device_loads_it_leaves_no_variable() {
    let results = explore(PREEMPTIONS, |runtime| {
        register(runtime, library_with_variable(0, array(&[10])));
        let other = beside(runtime, catch_up);
        runtime.unregister(library(0).identity);
        other.join().unwrap();
        (mappings(runtime).len(), blocks())
    });
    assert_eq!(results, [(0, 1)]);
}

#[test]
fn a_library_that_comes_back_while_it_is_being_forgotten_keeps_its_variable() {
    let results = explore(PREEMPTIONS, |runtime| {
        let variable = array(&[10]);
        let first = register(runtime, library_with_variable(0, variable));
        catch_up(runtime);
        let other = beside(runtime, |runtime| runtime.unregister(library(0).identity));
        let is_new = register(runtime, library_with_variable(0, variable)) != first;
        catch_up(runtime);
        other.join().unwrap();
        (is_new, mappings(runtime).len())
    });
    assert_eq!(results, [(false, 0), (true, 1)]);
}
