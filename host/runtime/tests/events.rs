//! Backends and tools as values: wrapped, made twice, and told of every kind of call in one way.
#![cfg(not(loom))]

#[expect(dead_code, reason = "these tests map only in regions")]
mod common;
#[path = "common/heap.rs"]
mod heap;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use offramp_core::{HostAddr, HostRange};
use offramp_plugin::table::{
    Convention, Description, Direction, Image, Launch, Load, MemoryKind, Queue, Shape, SymbolKind,
};
use offramp_plugin::{Failure, Fault, FaultKind};
use offramp_runtime::forward_backend;
use offramp_runtime::internal::{
    Arguments, Backend, Detail, Device, Error, Event, FoundKernel, MemorySpace, Pointer, Request,
    Runtime, Site, Tool,
};

use crate::common::{Client, Construct, Double, WORD, incrementing, kernel, library, runtime_on};
use crate::heap::Heap;

struct Recorder {
    detail: Detail,
    counts_launches: bool,
    heard: Mutex<Vec<String>>,
}

impl Recorder {
    fn add_to(runtime: &Runtime, detail: Detail, counts_launches: bool) -> Arc<Self> {
        let recorder = Arc::new(Self { detail, counts_launches, heard: Mutex::default() });
        runtime.add_tool(&(recorder.clone() as Arc<dyn Tool>));
        recorder
    }

    fn take(&self) -> String {
        std::mem::take(&mut *self.heard.lock().unwrap()).join(", ")
    }
}

impl Tool for Recorder {
    fn detail(&self) -> Detail {
        self.detail
    }

    fn observe(&self, _: &Runtime, event: Event<'_>) {
        self.heard.lock().unwrap().push(match event {
            Event::Begin(_, Request::Construct { kind, .. }) => kind.name().into(),
            Event::Begin(_, Request::Launch { .. }) => "launch".into(),
            Event::Begin(_, Request::Allocate { routine, .. } | Request::Free { routine, .. }) => {
                (*routine).into()
            }
            Event::Begin(_, Request::Copy { routine, len, .. }) => format!("{routine} {len}"),
            Event::End(.., outcome) => format!("{outcome:?}").split('(').next().unwrap().into(),
            Event::Mapping(..) => "mapping".into(),
            Event::Copy(phase, ..) => format!("copy {phase:?}"),
            Event::Launch(phase, _, _, run) => format!("{} {phase:?}", run.name.to_string_lossy()),
            _ => return,
        });
    }

    fn counts_launch(&self, _: &Site, _: &Device, _: u64) -> bool {
        self.counts_launches
    }
}

fn with_library(runtime: Runtime) -> Runtime {
    // SAFETY: the library has no variables, and its image is never run.
    unsafe { runtime.register(library(0)) }.unwrap();
    runtime
}

fn run_region(runtime: &Runtime) -> Result<usize, Box<Error>> {
    let mut word = 0_usize;
    let array = HostRange::new(HostAddr((&raw mut word).expose_provenance()), WORD).unwrap();
    Client::new(runtime).run(Construct::Target(kernel(0)), &incrementing(array, 0))?;
    Ok(word)
}

fn launch_named(runtime: &Runtime) -> Result<(), Box<Error>> {
    let device = runtime.device(0).unwrap();
    let kernel =
        FoundKernel { handle: runtime.find_kernel(device, kernel(0))?, name: Some("named") };
    let (call, shape) = (runtime.call(Site::of_caller()), Shape::single(Convention::Words));
    // SAFETY: the double's kernels may take nothing.
    unsafe { call.launch(device, kernel, shape, Arguments::Words(&[])) }
}

#[test]
fn regions_launches_and_routines_are_one_stream() {
    let runtime = with_library(common::runtime::<Heap>());
    let recorder = Recorder::add_to(&runtime, Detail::Kernels, false);
    assert_eq!(run_region(&runtime).unwrap(), 1);
    let copy = "copy Begin, copy End";
    assert_eq!(
        recorder.take(),
        format!("target, mapping, {copy}, kernel Begin, kernel End, {copy}, mapping, Done")
    );

    launch_named(&runtime).unwrap();
    assert_eq!(recorder.take(), "launch, named Begin, named End, Done");

    let (call, space) =
        (runtime.call(Site::of_caller()), MemorySpace::Device(runtime.device(0).unwrap()));
    let block =
        Pointer { space, address: call.allocate("new", space, WORD, MemoryKind::Device).unwrap() };
    // SAFETY: both sides have a word, and the block is not used after it is freed.
    unsafe {
        call.copy("send", block, Pointer::on_host(HostAddr::of(&7_usize)), WORD).unwrap();
        call.free("delete", block, MemoryKind::Device).unwrap();
    }
    assert_eq!(recorder.take(), "new, Allocated, send 8, Done, delete, Done");
}

#[test]
fn a_tool_may_count_launches_only_while_no_other_wants_them() {
    let runtime = with_library(common::runtime::<Heap>());
    let counter = Recorder::add_to(&runtime, Detail::Kernels, true);
    Recorder::add_to(&runtime, Detail::Off, false);
    launch_named(&runtime).unwrap();
    assert_eq!(counter.take(), "");
    run_region(&runtime).unwrap();
    assert_eq!(counter.take(), "mapping, copy Begin, copy End, copy Begin, copy End, mapping");

    Recorder::add_to(&runtime, Detail::Changes, false);
    launch_named(&runtime).unwrap();
    assert_eq!(counter.take(), "launch, named Begin, named End, Done");
}

/// Another backend, but that every kernel faults.
struct Faulty(Arc<Double<Heap>>);

impl Backend for Faulty {
    forward_backend!(0: recognizes start describe rank open load_image unload_image find_symbol);
    forward_backend!(0: allocate release copy);

    unsafe fn launch(
        &self,
        _: i32,
        _: usize,
        _: &Launch<'_>,
        _: &mut Queue,
    ) -> Result<(), Failure> {
        Err(Fault { team: Some([2, 0, 0]), ..Fault::new(FaultKind::Access, "it strays".into()) }
            .into())
    }
}

#[test]
fn a_backend_can_be_wrapped_and_made_twice() {
    let (inner, other) = (Double::<Heap>::new(0), Double::<Heap>::new(0));
    let faulty = with_library(runtime_on(Arc::new(Faulty(inner.clone()))));
    let sound = with_library(runtime_on(other.clone()));
    let recorder = Recorder::add_to(&faulty, Detail::Kernels, false);

    let Error::Device { failure, .. } = *run_region(&faulty).unwrap_err() else { panic!() };
    assert_eq!(
        failure.fault().map(|it| (it.kind, it.team)),
        Some((FaultKind::Access, Some([2, 0, 0])))
    );
    assert_eq!(
        recorder.take(),
        "target, mapping, copy Begin, copy End, kernel Begin, mapping, Failed"
    );

    assert_eq!(run_region(&sound).unwrap(), 1);
    assert_eq!([inner, other].map(|double| double.copies.load(Ordering::Relaxed)), [1, 2]);
    assert_eq!(recorder.take(), "");
}
