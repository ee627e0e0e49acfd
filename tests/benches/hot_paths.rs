//! Registration, kernel look-up and mapping look-up, on a plugin that costs next to nothing.
//!
//! `registration/runtime` and `registration/loader` time the runtime's and glibc's parts of opening
//! and closing one library among many. glibc's walks over its list empty the caches, which slows
//! the runtime's part too, so `registration/alone` registers and unregisters with no loader.

#[path = "../../host/runtime/tests/common/mod.rs"]
#[expect(dead_code, reason = "the benchmarks launch nothing")]
mod common;
#[path = "../../host/runtime/tests/common/heap.rs"]
mod heap;

use std::fs;
use std::hint::black_box;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use libloading::Library as SharedLibrary;
use offramp::internal::{Runtime, Site, Workspace};
use offramp_core::registry::Library;
use offramp_core::{DeviceAddr, HostAddr, HostRange};
use offramp_system::loader::LoadedObject;
use tempfile::TempDir;

use crate::common::{kernel, library};
use crate::heap::Heap;

const LIBRARIES: [usize; 3] = [10, 1_000, 10_000];
const MAPPINGS: [usize; 4] = [1_000, 10_000, 100_000, 1_000_000];

/// A runtime whose libraries each have a real shared object.
struct Process {
    runtime: Runtime,
    folder: TempDir,
    objects: Vec<SharedLibrary>,
}

/// Who spent the time of one cycle.
#[derive(Default)]
struct Spent {
    runtime: Duration,
    loader: Duration,
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

impl Process {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("part.c"), "int anchor = 1;").unwrap();
        // Few segments, so that 10,000 copies stay under the kernel's limit on mappings.
        let flags = ["-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro", "-o", "part.so"];
        xtask::shell::output(Command::new("cc").current_dir(&folder).args(flags).arg("part.c"))
            .unwrap();
        Self { runtime: common::runtime::<Heap>(), folder, objects: Vec::new() }
    }

    /// The file of the next library.
    fn next_file(&self) -> PathBuf {
        let path = self.folder.path().join(format!("part{}.so", self.objects.len()));
        if !path.exists() {
            fs::copy(self.folder.path().join("part.so"), &path).unwrap();
        }
        path
    }

    /// Opens the next library, and does what the drop-in library does in its constructor.
    fn open(&self, spent: &mut Spent) -> SharedLibrary {
        let (path, described) = (self.next_file(), library(self.objects.len()));
        // SAFETY: the object has no code, and the plugin never runs the image.
        unsafe {
            let opened = timed(&mut spent.loader, || SharedLibrary::new(path)).unwrap();
            let anchor = HostAddr::of(*opened.get::<*const i32>(b"anchor").unwrap());
            timed(&mut spent.runtime, || {
                let object = LoadedObject::holding(anchor).unwrap();
                let (name, object) = (object.title(), Some(object.range));
                self.runtime.register(Library { name, object, ..described }).unwrap();
            });
            opened
        }
    }

    fn grow_to(&mut self, count: usize) {
        while self.objects.len() < count {
            self.objects.push(self.open(&mut Spent::default()));
        }
    }

    fn cycles(&self, count: u64) -> Spent {
        let (mut spent, identity) = (Spent::default(), library(self.objects.len()).identity);
        for _ in 0..count {
            let opened = self.open(&mut spent);
            timed(&mut spent.runtime, || self.runtime.unregister(identity));
            timed(&mut spent.loader, || drop(opened));
        }
        spent
    }

    fn cycles_without_loader(&self, count: u64) -> Duration {
        let (mut total, number) = (Duration::ZERO, self.objects.len());
        for described in (0..count).map(|_| library(number)) {
            let identity = described.identity;
            timed(&mut total, || {
                // SAFETY: the library has no variables, and the plugin never runs its image.
                unsafe { self.runtime.register(described) }.unwrap();
                self.runtime.unregister(identity);
            });
        }
        total
    }
}

fn registration(criterion: &mut Criterion) {
    let mut process = Process::new();
    for count in LIBRARIES {
        let mut measure = |name: &str, time: fn(&Process, u64) -> Duration| {
            criterion.bench_function(&format!("registration/{name}/{count}"), |bencher| {
                // Grown here, so that a filter skips the set-up too.
                process.grow_to(count);
                bencher.iter_custom(|iterations| time(&process, iterations));
            });
        };
        measure("alone", Process::cycles_without_loader);
        measure("runtime", |process, iterations| process.cycles(iterations).runtime);
        measure("loader", |process, iterations| process.cycles(iterations).loader);
    }
    // Closing them one by one would take longer than the benchmarks.
    std::mem::forget(process.objects);
}

fn register(runtime: &Runtime, number: usize) {
    // SAFETY: the library has no variables, and the plugin never runs its image.
    unsafe { runtime.register(library(number)) }.unwrap();
}

fn kernel_lookup(criterion: &mut Criterion) {
    const COUNT: usize = 1_000;
    let runtime = common::runtime::<Heap>();
    (0..COUNT).for_each(|number| register(&runtime, number));
    let (device, mut workspace) = (runtime.device(0).unwrap(), Workspace::default());
    let mut group = criterion.benchmark_group("kernel");
    // This fills the library's translation table.
    group.bench_function("first", |bencher| {
        bencher.iter_custom(|iterations| {
            let mut total = Duration::ZERO;
            for _ in 0..iterations {
                register(&runtime, COUNT);
                timed(&mut total, || runtime.find_kernel(device, kernel(COUNT))).unwrap();
                runtime.unregister(library(COUNT).identity);
            }
            total
        });
    });
    group.bench_function("uncached", |bencher| {
        bencher.iter(|| runtime.find_kernel(device, black_box(kernel(7))).unwrap());
    });
    group.bench_function("warm", |bencher| {
        bencher.iter(|| workspace.kernel(&runtime, device, black_box(kernel(7))).unwrap());
    });
}

fn mapping_lookup(criterion: &mut Criterion) {
    const SPACING: usize = 64;
    /// Prime, so that the steps visit every entry, each far from the last.
    const STEP: usize = 7_919;
    let address = |index: usize| HostAddr((index + 1) * SPACING);
    let runtime = common::runtime::<Heap>();
    runtime.start_all();
    let (device, mut mapped) = (runtime.device(0).unwrap(), 0);
    let mut group = criterion.benchmark_group("mapping");
    for count in MAPPINGS {
        for index in std::mem::replace(&mut mapped, count)..count {
            let range = HostRange::new(address(index), SPACING / 2).unwrap();
            runtime
                .call(Site::of_caller())
                .associate(device, range, DeviceAddr(range.start().0))
                .unwrap();
        }
        for (name, step) in [("repeated", 0), ("scattered", STEP)] {
            let mut index = count / 2;
            group.bench_function(BenchmarkId::new(name, count), |bencher| {
                bencher.iter(|| {
                    index = (index + step) % count;
                    device.mapping_at(address(index)).unwrap()
                });
            });
        }
    }
}

criterion_group! {
    name = hot_paths;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_millis(1500))
        .sample_size(30)
        .nresamples(10_000);
    targets = registration, kernel_lookup, mapping_lookup
}
criterion_main!(hot_paths);
