//! The `nowait` constructs that the program has not waited for, and what each has done.

use std::collections::HashMap;
use std::ops::Range;
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use offramp_core::check::tasks::{DependItem, Pending};
use offramp_core::check::{Allocation, ByteSet, Memory, SourceSite};
use offramp_core::mapping::{MapItem, MapType, Step};
use offramp_system::fork::ForkMutex;
use offramp_system::interposer::{Depend, TaskHooks};
use offramp_system::thread;

use super::reads;
use super::scout::{Ban, turn_back, with_scout};
use crate::checker::Checker;
use crate::current::{self, current_site};

/// The most copies of one construct that are watched.
const MAX_COPIES: usize = 64;

/// The host's bytes that a pending construct copies.
pub(super) struct PendingCopy {
    pub(super) bytes: Range<usize>,
    /// Those that it changes, if it copies to the host.
    pub(super) changed: Option<ByteSet>,
    pub(super) allocation: Allocation,
    pub(super) site: SourceSite,
}

#[derive(Default)]
struct TaskWork {
    /// Of its work on the simulator.
    epochs: Vec<Range<u32>>,
    copies: Vec<Arc<PendingCopy>>,
    site: SourceSite,
}

/// By the thread that made them.
#[derive(Default)]
pub(crate) struct Tasks {
    pending: ForkMutex<HashMap<u64, Pending<TaskWork>>>,
    /// Lets a program with no such constructs go past with no lock.
    has_any: AtomicBool,
}

impl Tasks {
    fn own<T>(&self, work: impl FnOnce(&mut Pending<TaskWork>) -> T) -> Option<T> {
        self.has_any
            .load(Ordering::Relaxed)
            .then(|| self.pending.lock().get_mut(&thread::token()).map(work))?
    }

    fn wait(&self, is_over: impl Fn(u64) -> bool) {
        if self.has_any.load(Ordering::Relaxed) {
            let mut all = self.pending.lock();
            all.iter_mut().filter(|(thread, _)| is_over(**thread)).for_each(|(_, it)| it.wait());
            all.retain(|_, pending| !pending.is_empty());
            self.has_any.store(!all.is_empty(), Ordering::Relaxed);
        }
    }

    /// Takes every construct to have been waited for.
    pub(super) fn forget(&self) {
        self.wait(|_| true);
    }

    /// Takes other threads' constructs to have been waited for.
    pub(crate) fn wait_elsewhere(&self) {
        self.wait(|thread| thread != thread::token());
    }

    /// The epochs of the work that may run beside this thread's, unless no construct is pending at all.
    pub(crate) fn beside(&self) -> Option<Vec<Range<u32>>> {
        let epochs =
            |own: &mut Pending<TaskWork>| own.beside().flat_map(|it| it.epochs.clone()).collect();
        self.has_any.load(Ordering::Relaxed).then(|| self.own(epochs).unwrap_or_default())
    }

    pub(crate) fn add_epochs(&self, epochs: Range<u32>) {
        self.own(|own| {
            let Some(record) = own.running() else { return };
            match record.epochs.last_mut() {
                Some(last) if last.end == epochs.start => last.end = epochs.end,
                _ => record.epochs.push(epochs),
            }
        });
    }

    /// If this thread is running a `nowait` construct, records that the call at `site` is part of it.
    pub(super) fn claim(&self, site: SourceSite) -> bool {
        self.own(|own| own.running().map(|record| record.site = site)).flatten().is_some()
    }

    pub(super) fn copies(&self) -> Vec<Arc<PendingCopy>> {
        self.own(|own| own.beside().flat_map(|it| it.copies.clone()).collect()).unwrap_or_default()
    }
}

/// Records a copy that is about to be made, if it is a `nowait` construct's.
pub(super) fn note_copy(checker: &Checker, index: i32, step: &Step, allocation: Allocation) {
    let (Step::Upload { host, device, len, .. } | Step::Download { host, device, len, .. }) = *step
    else {
        return;
    };
    let has_room =
        |own: &mut Pending<TaskWork>| own.running().is_some_and(|it| it.copies.len() < MAX_COPIES);
    // A private copy's source and a descriptor are the compiler's, which gives each task its own.
    let is_descriptor =
        |item: &MapItem| item.kind.has(MapType::DESCRIPTOR) && item.range.contains(host);
    if checker.host.tasks.own(has_room) != Some(true)
        || allocation.host().is_none()
        || current::with_items(|items| items.iter().any(is_descriptor))
    {
        return;
    }

    let changed = matches!(step, Step::Download { .. }).then(|| {
        crate::devices::settle(checker, index);
        let (memory, mut set, mut old) =
            (checker.state(index).memory.clone(), ByteSet::default(), vec![0; len]);
        if let Some(new) =
            memory.device(device.0..device.0 + len).filter(|_| memory.read_host(host, &mut old))
        {
            set.add_differences(0, [&old, &new], |_| true);
        }
        set
    });
    let copy =
        PendingCopy { bytes: host.0..host.0 + len, changed, allocation, site: current_site() };
    checker.host.tasks.own(|own| own.running().map(|record| record.copies.push(Arc::new(copy))));
}

/// The interposer takes one set of hooks, so only a process's first checker follows tasks.
static CHECKER: OnceLock<Arc<Checker>> = OnceLock::new();

/// # Safety
/// There must be that many items.
unsafe fn dependences(items: *const Depend, count: usize) -> Vec<DependItem> {
    let items: &[Depend] = match count {
        0 => &[],
        // SAFETY: the caller's promise.
        _ => unsafe { slice::from_raw_parts(items, count) },
    };
    let of = |item: &Depend| match item.flags {
        _ if item.flags & Depend::ALL != 0 || item.address == usize::MAX => DependItem::Everything,
        Depend::IN => DependItem::Reads(item.address),
        _ => DependItem::Writes(item.address),
    };
    items.iter().map(of).collect()
}

unsafe extern "C" fn begin(items: *const Depend, count: usize) {
    turn_back();
    let Some(tasks) = CHECKER.get().map(|checker| &checker.host.tasks) else { return };
    let mut all = tasks.pending.lock();
    // SAFETY: the interposer passes the compiler's list.
    all.entry(thread::token()).or_default().begin(unsafe { dependences(items, count) });
    tasks.has_any.store(true, Ordering::Relaxed);
}

extern "C" fn end() {
    let Some(checker) = CHECKER.get() else { return };
    let site = checker.host.tasks.own(|own| {
        let site: Option<SourceSite> = own.running().map(|record| record.site);
        own.end();
        site
    });
    site.flatten().into_iter().for_each(|site| reads::after_call(checker, site));
}

/// Says whether this is a scout, which does not work out what a wait is for.
fn end_watches() -> bool {
    with_scout(|scout| scout.end_watches(|_, ban| ban != Ban::StaleRead))
}

unsafe extern "C" fn wait_for(items: *const Depend, count: usize) {
    if let Some(checker) = CHECKER.get().filter(|_| !end_watches()) {
        // SAFETY: the interposer passes the compiler's list.
        let named: Vec<DependItem> = unsafe { dependences(items, count) };
        checker.host.tasks.own(|own| own.wait_for(&named));
    }
}

extern "C" fn wait() {
    CHECKER
        .get()
        .filter(|_| !end_watches())
        .into_iter()
        .for_each(|it| it.host.tasks.wait(|_| true));
}

pub(super) fn hooks(checker: &Arc<Checker>) -> &'static TaskHooks {
    CHECKER.get_or_init(|| Arc::clone(checker));
    &TaskHooks { begin, end, wait_for, wait }
}
