//! Models of the locking: loom runs the real runtime in each order that two threads can take its
//! locks and lease flags.
#![cfg(loom)]

mod common;
#[path = "locking/watched.rs"]
mod watched;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use loom::thread::JoinHandle;
use offramp_core::HostRange;
use offramp_core::mapping::{Label, MapItem, MapType, Mapping};
use offramp_core::registry::{EntryKind, Library, LibraryId, OffloadEntry};
use offramp_plugin::table;
use offramp_runtime::internal::Runtime;

use crate::common::{Client, Construct, Double, incrementing, item, kernel, library, runtime_on};
use crate::watched::{Watched, array, blocks, values};

/// Bounds the models that register, which take too many locks to try every order.
const PREEMPTIONS: Option<usize> = Some(3);
const EVERY_ORDER: Option<usize> = None;

/// The flags of devices whose regions run stepwise, in one batch, and with small copies under the lock.
const STEPWISE: u32 = 0;
const BATCHED: u32 = table::ACCELERATOR;
const SMALL_COPIES: u32 = table::PLAIN_MEMORY;
const EVERY_PATH: &[u32] = &[STEPWISE, BATCHED, SMALL_COPIES];

/// Runs `model` on a new runtime in each order, and returns the distinct results. They must be the same
/// on each of the `paths`.
fn explore<T: Ord + Debug + Send + 'static>(
    preemptions: Option<usize>,
    paths: &[u32],
    model: fn(&Arc<Runtime>) -> T,
) -> Vec<T> {
    let on_path = |&flags: &u32| {
        let results: Arc<Mutex<BTreeSet<T>>> = Arc::default();
        let (mut builder, seen) = (loom::model::Builder::new(), Arc::clone(&results));
        builder.preemption_bound = preemptions;
        builder.check(move || {
            watched::reset();
            let result =
                spawn(move || model(&runtime_on(Double::<Watched>::new(flags)).into())).join();
            seen.lock().unwrap().insert(result.unwrap());
        });
        std::mem::take(&mut *results.lock().unwrap()).into_iter().collect::<Vec<T>>()
    };
    let agreed = |first, other| {
        assert_eq!(first, other, "the paths differ");
        first
    };
    paths.iter().map(on_path).reduce(agreed).unwrap()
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
    library.entries.push(OffloadEntry { host, name, kind, label: Label(0) });
    library
}

fn catch_up(runtime: &Runtime) {
    runtime.catch_up(runtime.device(0).unwrap()).unwrap();
}

fn mappings(runtime: &Runtime) -> Vec<Mapping> {
    runtime.device(0).unwrap().mappings()
}

#[test]
fn each_kind_of_device_takes_its_own_path() {
    // An accelerator's wait for the empty region that warms it is counted too.
    for (flags, copies, waits) in [(STEPWISE, 2, 0), (BATCHED, 2, 2), (SMALL_COPIES, 0, 0)] {
        let once = move || {
            watched::reset();
            let double = Double::<Watched>::new(flags);
            let runtime = runtime_on(double.clone());
            increment(&mut warm(&runtime), array(&[10]), 0);
            let counts = [&double.copies, &double.waits].map(|it| it.load(Ordering::Relaxed));
            assert_eq!(counts, [copies, waits]);
        };
        loom::model(move || spawn(once).join().unwrap());
    }
}

#[test]
fn a_copy_back_against_an_attachment_leaves_the_host_its_own_pointer() {
    let results = explore(EVERY_ORDER, EVERY_PATH, |runtime| {
        let (mut client, data) = (warm(runtime), array(&[7]));
        let parent = array(&[data.start().0, 20]);
        client.run(Construct::Enter, &[item(parent, MapType::TO)]).unwrap();

        let other = beside(runtime, move |runtime| {
            let pointee = item(data, MapType::TO | MapType::POINTER_AND_OBJECT);
            Client::new(runtime)
                .run(Construct::Enter, &[MapItem { base: parent.start(), ..pointee }])
        });
        let fetched = [item(parent, MapType::FROM | MapType::ALWAYS)];
        client.run(Construct::Target(kernel(0)), &fetched).unwrap();
        other.join().unwrap().unwrap();
        values(parent) == [data.start().0, 20]
    });
    assert_eq!(results, [true]);
}

#[test]
fn a_nowait_region_that_shares_its_input_keeps_it_until_both_have_ended() {
    let results = explore(EVERY_ORDER, EVERY_PATH, |runtime| {
        warm(runtime);
        let (input, outputs) = (array(&[1]), [array(&[10]), array(&[20])]);
        let launch = move |runtime: &Runtime, output: HostRange| {
            let [output, index] = incrementing(output, 0);
            let items = [output, index, item(input, MapType::TO)];
            Client::new(runtime).run(Construct::Nowait(kernel(0)), &items).unwrap();
        };
        let other = beside(runtime, move |runtime| launch(runtime, outputs[1]));
        launch(runtime, outputs[0]);
        other.join().unwrap();
        (outputs.map(values), blocks())
    });
    assert_eq!(results, [([vec![11], vec![21]], 4)]);
}

#[test]
fn threads_that_map_one_range_see_it_whole_and_lose_no_copy_back() {
    let results = explore(EVERY_ORDER, EVERY_PATH, |runtime| {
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
    let results = explore(EVERY_ORDER, &[STEPWISE, BATCHED], |runtime| {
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
    let results = explore(EVERY_ORDER, EVERY_PATH, |runtime| {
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
    let results = explore(EVERY_ORDER, EVERY_PATH, |runtime| {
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
    let results = explore(PREEMPTIONS, &[STEPWISE], |runtime| {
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
    let results = explore(PREEMPTIONS, &[STEPWISE], |runtime| {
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
    let results = explore(PREEMPTIONS, &[STEPWISE], |runtime| {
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
    let results = explore(PREEMPTIONS, &[STEPWISE], |runtime| {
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
