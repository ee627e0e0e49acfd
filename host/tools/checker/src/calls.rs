//! The checker as a tool: checking each call's addresses, and telling the ledgers what it has copied.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr};

use offramp_core::HostAddr;
use offramp_core::check::{CopyEffect, Origin, Placement};
use offramp_core::mapping::{Change, MapItem, MapType, Mapping, Note, Step};
use offramp_core::registry::{Library, Requirements};
use offramp_plugin::table::MemoryKind;
use offramp_runtime::internal::{
    ConstructKind, Detail, Device, Event, MemorySpace, Outcome, Phase, Pointer, Request, Runtime,
    Shutdown, Tool,
};
use offramp_system::stderr;

use crate::checker::Checker;
use crate::devices::DeviceState;
use crate::memory::CheckedMemory;
use crate::report::Lines;
use crate::{current, devices, errors, host, host_faults, warnings};

pub(crate) struct CallChecks {
    checker: Arc<Checker>,
    has_kernels: AtomicBool,
    has_devices: AtomicBool,
}

fn index_at(checker: &Checker, space: MemorySpace<'_>) -> Option<i32> {
    if let MemorySpace::Device(device) = space { checker.index_of(device) } else { None }
}

/// # Safety
/// The host must have these bytes for as long as the result is used.
unsafe fn host_bytes<'a>(host: HostAddr, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(host.0), len) }
}

fn check_end(checker: &Checker, routine: &str, verb: &str, end: Pointer<'_>, len: usize) {
    match end.space {
        MemorySpace::Host => {
            errors::unless_on_host(checker, routine, end.address);
            host::unless_in_buffer(checker, (routine, verb), end.address, len, None);
        }
        space => index_at(checker, space).into_iter().for_each(|index| {
            errors::unless_copyable(checker, index, (routine, verb), end.address, len);
        }),
    }
}

fn record_copy(checker: &Checker, to: Pointer<'_>, from: Pointer<'_>, len: usize) {
    // SAFETY: the copy has just used the bytes at this end, which is the host's.
    let bytes = |end: Pointer<'_>| unsafe { host_bytes(HostAddr(end.address), len) };
    if let Some(index) = index_at(checker, from.space) {
        let transfer = match to.space {
            MemorySpace::Host => CopyEffect::Fetched(HostAddr(to.address), bytes(to)),
            MemorySpace::Device(_) => CopyEffect::Forwarded,
        };
        checker.state(index).ledger.copied(from.address, transfer);
    }

    if let Some(index) = index_at(checker, to.space) {
        let transfer = match from.space {
            MemorySpace::Host => CopyEffect::Sent(HostAddr(from.address), bytes(from)),
            MemorySpace::Device(_) => CopyEffect::Set(len),
        };
        checker.state(index).ledger.copied(to.address, transfer);
    }
}

fn follow_step(checker: &Checker, index: i32, phase: Phase, step: &Step) {
    let (device, len, verb) = match *step {
        Step::Upload { device, len, .. } => (device, len, "writes"),
        Step::Download { device, len, .. } => (device, len, "reads"),
        Step::Point { device, .. } => (device, size_of::<usize>(), "writes"),
    };
    if matches!(phase, Phase::Begin) {
        errors::unless_copyable(checker, index, ("a construct's copy", verb), device.0, len);
        return host::before_copy(checker, index, step);
    }

    // SAFETY: the copy has just used these bytes, and the construct has not ended.
    let bytes = |host: HostAddr| unsafe { host_bytes(host, len) };
    let transfer = match *step {
        Step::Upload { host, .. } => CopyEffect::Sent(host, bytes(host)),
        Step::Download { host, .. } => CopyEffect::Fetched(host, bytes(host)),
        Step::Point { value, .. } => CopyEffect::Attached(value.0),
    };
    checker.state(index).ledger.copied(device.0, transfer);

    if let Step::Download { host, .. } = *step {
        for other in checker.indexes().filter(|&other| other != index) {
            checker.state(other).ledger.fetched_elsewhere(host, len);
        }
    }
}

/// An update skips what is not mapped, without a word.
fn check_update(checker: &Checker, device: &Device, items: &[MapItem]) {
    let moves =
        |item: &&MapItem| item.kind.has(MapType::TO | MapType::FROM) && !item.range.is_empty();
    for item in items.iter().filter(moves) {
        let mut next = item.range.start();
        while next < item.range.end()
            && let Some(mapping) = device.mapping_at(next)
        {
            next = mapping.range.end();
        }
        if next < item.range.end() {
            let last = HostAddr(item.range.end().0 - 1);
            let is_partly = next > item.range.start() || device.mapping_at(last).is_some();
            warnings::unmapped_update(checker, item, is_partly);
        }
    }
}

fn check_before(checker: &Checker, request: &Request<'_>) {
    match *request {
        Request::Copy { routine, to, from, len: len @ 1.. } => {
            // It may be the work of a task that the checker has not seen made.
            checker.host.tasks.wait_elsewhere();
            check_end(checker, routine, "reads", from, len);
            check_end(checker, routine, "writes", to, len);
        }
        Request::Fill { routine, to, len: len @ 1.. } => {
            check_end(checker, routine, "writes", to, len)
        }
        Request::Free { routine, block } => match (block.space, index_at(checker, block.space)) {
            (MemorySpace::Host, _) => errors::unless_on_host(checker, routine, block.address),
            (_, Some(index)) => errors::unless_freeable(checker, index, block.address),
            _ => {}
        },
        _ => {}
    }
}

fn record_after(checker: &Checker, request: &Request<'_>, outcome: Outcome) {
    match (*request, outcome) {
        (Request::Construct { kind: ConstructKind::Update, device, items }, Outcome::Done)
            if checker.index_of(device).is_some() =>
        {
            check_update(checker, device, items);
        }
        (Request::Allocate { space, kind, .. }, Outcome::Allocated(address)) => {
            let origin = if kind == MemoryKind::Device { Origin::Routine } else { Origin::Shared };
            if let Some(index) = index_at(checker, space) {
                // The host may signal a running kernel through such a block, so it must not wait for one.
                if checker.simulated(index).is_none() {
                    checker.host.stop_following_tasks();
                }
                let DeviceState { ledger, memory, .. } = &mut *checker.state(index);
                ledger.claim_for_routine(address, origin, memory);
            }
        }
        (Request::Copy { to, from, len: len @ 1.., .. }, Outcome::Done) => {
            record_copy(checker, to, from, len)
        }
        (Request::Fill { to, len: len @ 1.., .. }, Outcome::Done) => {
            if let Some(index) = index_at(checker, to.space) {
                checker.state(index).ledger.copied(to.address, CopyEffect::Set(len));
            }
        }
        _ => {}
    }
}

fn add_mapping(checker: &Checker, index: i32, mapping: &Mapping) {
    let mut block: Range<usize> = 0..0;
    let mut state = checker.state(index);
    let DeviceState { ledger, memory, .. } = &mut *state;
    let narrow = |placement: &mut Placement| match &*memory {
        CheckedMemory::Worker(worker) => worker.narrow(placement),
        CheckedMemory::Simulated(_) => {
            block = mem::replace(&mut placement.open, placement.section.clone())
        }
    };
    ledger.claim_for_mapping(mapping, narrow, memory);
    drop(state);

    checker.simulated(index).into_iter().for_each(|it| it.add_mapping(block.clone(), mapping));
    checker.host.watch_buffer(mapping.range, true);
}

/// Whether a call has to do with a checked device.
fn is_checked(checker: &Checker, request: &Request<'_>) -> bool {
    let spaces: [MemorySpace<'_>; 2] = match *request {
        Request::Construct { device, .. }
        | Request::Launch { device }
        | Request::Associate { device, .. }
        | Request::Disassociate { device, .. } => [MemorySpace::Device(device); 2],
        Request::Allocate { space, .. } => [space; 2],
        Request::Free { block: end, .. } | Request::Fill { to: end, .. } => [end.space; 2],
        Request::Copy { to, from, .. } => [to.space, from.space],
    };
    spaces.into_iter().any(|space| index_at(checker, space).is_some())
}

impl CallChecks {
    pub(crate) fn new(checker: Arc<Checker>) -> Self {
        Self { checker, has_kernels: AtomicBool::new(false), has_devices: AtomicBool::new(false) }
    }

    fn registering(&self, library: &Library) {
        self.checker.host.find_diversions();
        self.has_kernels.fetch_or(!library.images.is_empty(), Ordering::Relaxed);
        if library.requirements.unwrap_or_default().includes(Requirements::UNIFIED_SHARED_MEMORY)
            && self.checker.give_way_to_shared_memory()
        {
            self.checker.host.stop_following_tasks();
            stderr::warn(format_args!(
                "nothing is checked: {} requires unified_shared_memory, so its kernels may use any address",
                library.name
            ));
        }
    }

    fn started(&self, device: &Device) {
        self.has_devices.store(true, Ordering::Relaxed);
        if self.checker.has_started(device) {
            // A block that is kept for reuse could not fault once it is unmapped.
            device.stop_pooling();
            host_faults::catch(&self.checker);
        }
    }
}

impl Tool for CallChecks {
    /// It sees launches from below, and needs no events of them.
    fn detail(&self) -> Detail {
        Detail::Changes
    }

    fn observe(&self, _: &Runtime, event: Event<'_>) {
        let checker: &Checker = &self.checker;
        match event {
            Event::Registering(library) => self.registering(library),
            Event::Started(device) => self.started(device),
            Event::Begin(site, request) => {
                host::turn_back();
                current::begin(site, request);
                check_before(checker, request);
            }
            Event::End(_, request, outcome) => {
                let site_of_call = current::current_site();
                record_after(checker, request, outcome);
                current::end();
                offramp_worker::give_way_to_exit();
                if is_checked(checker, request) {
                    checker.findings.count_call();
                    host::after_call(checker, site_of_call);
                }
            }
            Event::Mapping(_, device, Note { change: Change::Created(mapping), .. }) => {
                checker
                    .index_of(device)
                    .into_iter()
                    .for_each(|it| add_mapping(checker, it, mapping));
            }
            Event::Copy(phase, _, device, step) => {
                checker
                    .index_of(device)
                    .into_iter()
                    .for_each(|it| follow_step(checker, it, phase, step));
            }
            _ => {}
        }
    }

    fn finish(&self, shutdown: Shutdown) {
        host::turn_back();
        let checker: &Checker = &self.checker;
        if shutdown == Shutdown::Abort {
            checker.findings.conclude();
            return;
        }

        if !checker.findings.has_checked() {
            // A launcher has no kernels, and leaves the verdict to the programs that it starts.
            if !self.has_kernels.load(Ordering::Relaxed) {
                return;
            }
            if self.has_devices.load(Ordering::Relaxed) && matches!(checker.lines, Lines::Here(_)) {
                stderr::warn(format_args!(
                    "nothing was checked, since Rust and SYCL kernels are checked only on `sim`"
                ));
            } else if !self.has_devices.load(Ordering::Relaxed) {
                stderr::warn(format_args!(
                    "nothing was checked, since no device could run the program's images; \
                     build GPU code with `offramp flags --jit`"
                ));
            }
            checker.findings.nothing_was_checked();
        }
        // Workers end after all destructors, and the run is concluded then.
        if !checker.workers.devices().any(|(_, device)| device.is_ours() && device.has_worker()) {
            conclude(checker);
        }
    }
}

/// Reports what the program has left undone, and gives the run the exit status that it has earned.
pub(crate) fn conclude(checker: &Checker) {
    devices::report_at_exit(checker);
    if checker.findings.conclude().is_some() {
        checker.claim_error();
        checker.stop();
    }
}
