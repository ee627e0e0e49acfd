//! A checked device: its ledger, and launching with the ledger's inspections.
//!
//! A round trip to the worker takes longer than a short kernel. So launches that the ledger calls
//! routine, of images that cannot print, are queued and sent in batches. Anything that could show
//! their effects waits for them first.

use std::collections::{HashMap, HashSet};
use std::ffi::CStr;

use offramp_core::HostRange;
use offramp_core::check::{
    Access, Coverage, Damage, Inspection, Ledger, Origin, Placement, SourceSite,
};
use offramp_core::mapping::MapItem;
use offramp_plugin::Failure;
use offramp_plugin::table::{Launch, MemoryKind};
use offramp_worker::protocol::{Batch, KernelCall};
use offramp_worker::{LoadedInWorker, Posted, Trouble};

use crate::checker::Checker;
use crate::current::{self, current_site};
use crate::memory::CheckedMemory;
use crate::report::Diagnostic;
use crate::warnings::Given;
use crate::{errors, host, warnings};

/// As many as a byte can number.
const BATCH_SIZE: usize = 256;

/// How many of a batch's calls a new one is compared with.
const RECENT_CALLS: usize = 16;

/// A kernel, and the last launch of it that was waited for.
#[derive(Clone, Default)]
pub(crate) struct KernelHistory {
    image: usize,
    is_quiet: bool,
    pub(crate) site: SourceSite,
    pub(crate) items: Vec<MapItem>,
}

impl KernelHistory {
    /// Takes the site and the items of this thread's construct.
    pub(crate) fn remember(&mut self) {
        self.site = current_site();
        current::with_items(|items| items.clone_into(&mut self.items));
    }
}

#[derive(Default)]
struct CheckedImage {
    is_quiet: bool,
    variables: HashSet<usize>,
}

pub(crate) struct DeviceState {
    pub(crate) memory: CheckedMemory,
    pub(crate) ledger: Ledger,
    pub(crate) kernels: hashbrown::HashMap<usize, KernelHistory>,
    images: HashMap<usize, CheckedImage>,
    queued: Batch,
    /// The batch that was started last, and its reply if that is still to come.
    latest: Batch,
    awaited: Option<Posted>,
    /// The launches that the summary has not been told of.
    launches: u64,
    /// How many threads are waiting for a launch of their own.
    running: usize,
}

/// What stops the program. It is reported once the state is unlocked.
pub(crate) enum Mistake {
    Trouble(Trouble),
    /// With the launches that are likeliest to have done it.
    Damage(Box<Damage>, Batch),
}

/// Runs `work` on the state, and reports its mistake. A plain refusal is left to the caller.
#[inline]
fn with_state<T>(
    checker: &Checker,
    index: i32,
    work: impl FnOnce(&mut DeviceState) -> Result<T, Mistake>,
) -> Result<T, Failure> {
    let result = work(&mut checker.state(index));
    result.map_err(|mistake| match mistake {
        Mistake::Trouble(trouble) => errors::trouble(checker, index, trouble),
        Mistake::Damage(damage, batch) => errors::damage(checker, index, &damage, &batch),
    })
}

impl DeviceState {
    pub(crate) fn new(memory: CheckedMemory) -> Self {
        let is_simulated: bool = matches!(memory, CheckedMemory::Simulated(_));
        Self {
            memory,
            ledger: if is_simulated { Ledger::shadowed() } else { Ledger::default() },
            kernels: Default::default(),
            images: HashMap::new(),
            queued: Batch::default(),
            latest: Batch::default(),
            awaited: None,
            launches: 0,
            running: 0,
        }
    }

    pub(crate) fn add_variable(&mut self, name: &CStr, host: HostRange, address: usize) {
        self.ledger.add_variable(name.to_string_lossy().into(), host, address, &self.memory);
    }

    pub(crate) fn add_image(&mut self, loaded: &LoadedInWorker, variables: Vec<usize>) {
        let image =
            CheckedImage { is_quiet: loaded.is_quiet, variables: variables.into_iter().collect() };
        self.images.insert(loaded.handle, image);
    }

    pub(crate) fn add_kernel(&mut self, image: usize, kernel: usize) {
        let is_quiet: bool = self.images.get(&image).is_some_and(|image| image.is_quiet);
        self.kernels.insert(kernel, KernelHistory { image, is_quiet, ..KernelHistory::default() });
    }

    pub(crate) fn remove_image(&mut self, image: usize) {
        self.latest = Batch::default();
        for (kernel, _) in self.kernels.extract_if(|_, kernel| kernel.image == image) {
            self.ledger.forget_kernel(kernel);
        }

        // Threads that raced to load an image share its variables.
        for address in self.images.remove(&image).unwrap_or_default().variables {
            if !self.images.values().any(|other| other.variables.contains(&address)) {
                self.ledger.remove_variable(address);
            }
        }
    }

    fn blame(&self, damage: Box<Damage>) -> Mistake {
        Mistake::Damage(damage, self.latest.clone())
    }

    /// Looks for what the latest batch has damaged.
    fn review(&mut self, is_thorough: bool) -> Result<(), Mistake> {
        let parameters = self.latest.calls.iter().flat_map(|call| call.parameters.iter().copied());
        let damage =
            self.ledger.damage_after(parameters, is_thorough, self.running == 0, &self.memory);
        damage.map_or(Ok(()), |damage| Err(self.blame(damage.into())))
    }

    fn await_batch(&mut self) -> Result<(), Mistake> {
        let Some(posted) = self.awaited.take() else { return Ok(()) };
        self.memory.worker().finish_run(posted).map_err(Mistake::Trouble)?;
        self.review(false)
    }

    fn send_batch(&mut self) -> Result<(), Mistake> {
        self.await_batch()?;
        std::mem::swap(&mut self.latest, &mut self.queued);
        self.queued.calls.clear();
        self.queued.order.clear();
        self.awaited = Some(
            self.memory.worker().start_run(&self.latest, Vec::new()).map_err(Mistake::Trouble)?,
        );
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Mistake> {
        if !self.queued.order.is_empty() {
            self.send_batch()?;
        }
        self.await_batch()
    }

    /// # Safety
    /// If the launch passes values, they must be readable.
    #[inline]
    unsafe fn queue(&mut self, kernel: usize, launch: &Launch<'_>) -> Result<(), Mistake> {
        let Batch { calls, order } = &mut self.queued;
        let is_same = |call: &KernelCall| {
            call.kernel == kernel
                && call.parameters == launch.parameters.get()
                && call.shape == launch.shape
        };
        let age = calls.iter().rev().take(RECENT_CALLS).position(is_same).unwrap_or_else(|| {
            // SAFETY: the caller's promise.
            calls.push(unsafe { KernelCall::of(kernel, launch) });
            0
        });
        order.push((calls.len() - 1 - age) as u8);
        if order.len() == BATCH_SIZE { self.send_batch() } else { Ok(()) }
    }

    fn remember_launch(&mut self, kernel: usize) {
        self.kernels.entry(kernel).or_default().remember();
    }
}

/// Launches a kernel, waits for it, and gives the warnings that it has earned.
fn launch_inspected(
    checker: &Checker,
    index: i32,
    call: KernelCall,
    inspection: &Inspection,
) -> Result<(), Failure> {
    let (kernel, device, batch) = (call.kernel, checker.device(index), Batch::from(call));
    let ranges = inspection.watches.iter().map(|watch| watch.range.clone()).collect();
    let ran = device.start_run(&batch, ranges).and_then(|posted| device.finish_run(posted));

    let findings = with_state(checker, index, |state| {
        state.running -= 1;
        let ran = ran.map_err(Mistake::Trouble)?;
        state.await_batch()?;
        state.latest = batch;
        state.review(inspection.is_thorough)?;

        let judged = inspection.watches.iter().zip(&ran.samples).filter_map(|(watch, sample)| {
            let accesses: Vec<Access<'_>> = (sample.accesses.iter())
                .map(|it| Access {
                    address: it.address,
                    reads: it.reads,
                    writes: it.writes,
                    width: it.width.map(usize::from),
                    before: it.before.get(..it.known.into()).unwrap_or(&it.before),
                })
                .collect();
            let coverage: Coverage = match (sample.is_cut_short, ran.is_threaded) {
                (true, _) => Coverage::CutShort,
                (false, true) => Coverage::Threaded,
                (false, false) => Coverage::Whole,
            };
            let (warning, at, allocation) =
                state.ledger.judge(kernel, watch, &accesses, coverage, &state.memory)?;
            Some((warning, allocation, sample.accesses[at].frames))
        });
        Ok(judged.collect::<Vec<_>>())
    })?;

    for (warning, allocation, frames) in findings {
        let start = |headline: String| {
            Diagnostic::new(checker, headline)
                .site(current_site())
                .in_kernel(device.locate(&frames))
        };
        if checker.is_new(Given(warning, current_site(), allocation.name.clone())) {
            warnings::bad_read(checker, warning, &allocation, start).give();
        }
    }
    Ok(())
}

/// Returns once no kernel that the program has seen end is still to run.
pub(crate) fn settle(checker: &Checker, index: i32) {
    if let Err(failure) = with_state(checker, index, DeviceState::settle) {
        errors::failed(checker, index, &failure);
    }
}

pub(crate) fn allocate(
    checker: &Checker,
    index: i32,
    size: usize,
    kind: MemoryKind,
) -> Result<usize, Failure> {
    allocated(checker, index, checker.device(index).allocate(size, kind)?)
}

/// Puts a new block in the ledger, and gives its address.
pub(crate) fn allocated(
    checker: &Checker,
    index: i32,
    placement: Placement,
) -> Result<usize, Failure> {
    with_state(checker, index, |state| {
        let address: usize = placement.section.start;
        let damage = state.ledger.allocated(placement, current_site(), &state.memory);
        damage.map_or(Ok(address), |damage| Err(state.blame(damage.into())))
    })
}

/// Takes a block out of the ledger, before it is freed.
pub(crate) fn forget(checker: &Checker, index: i32, address: usize) -> Result<(), Failure> {
    settle(checker, index);
    host::unmapping(checker, index, address);
    let dropped = with_state(checker, index, |state| {
        let released = state.ledger.released(address, current_site(), &state.memory);
        released.map_err(|damage| state.blame(damage))
    })?;
    dropped.iter().for_each(|allocation| warnings::dropped_results(checker, allocation));
    Ok(())
}

/// # Safety
/// If the launch passes values, they must be readable.
#[inline]
pub(crate) unsafe fn launch(
    checker: &Checker,
    index: i32,
    kernel: usize,
    launch: &Launch<'_>,
) -> Result<(), Failure> {
    let inspection = with_state(checker, index, |state| {
        let (parameters, is_alone) = (launch.parameters.get(), state.running == 0);
        let inspection = current::with_items(|items| {
            state.ledger.inspect(kernel, (parameters, items), is_alone, &state.memory)
        });
        state.launches += 1;
        if inspection.is_routine
            && state.kernels.get(&kernel).is_some_and(|kernel| kernel.is_quiet)
            && !state.memory.worker().shares_blocks()
        {
            // SAFETY: the caller vouches for the values.
            return unsafe { state.queue(kernel, launch) }.map(|()| None);
        }

        state.settle()?;
        state.remember_launch(kernel);
        checker.findings.count_sampled((index, kernel), std::mem::take(&mut state.launches));
        state.running += 1;
        Ok(Some(inspection))
    })?;

    let Some(inspection) = inspection else { return Ok(()) };
    // SAFETY: the caller vouches for the values.
    launch_inspected(checker, index, unsafe { KernelCall::of(kernel, launch) }, &inspection)
}

/// Reports what the program has left undone, once its destructors have all run.
pub(crate) fn report_at_exit(checker: &Checker) {
    for index in checker.indexes() {
        let unfinished = with_state(checker, index, |state| {
            state.settle()?;
            checker.findings.count_more_sampled(std::mem::take(&mut state.launches));
            if let Some(damage) = state.ledger.any_damage(&state.memory) {
                return Err(state.blame(damage.into()));
            }

            let left =
                state.ledger.allocations().filter(|it| matches!(it.origin, Origin::Mapping(_)));
            let mut seen = HashSet::new();
            let left = left.filter(|it| seen.insert((it.made_at, &it.name)));
            Ok(state.ledger.unexcused().chain(left).cloned().collect::<Vec<_>>())
        });

        for allocation in
            unfinished.unwrap_or_else(|failure| errors::failed(checker, index, &failure))
        {
            match allocation.freed_at {
                Some(_) => warnings::dropped_results(checker, &allocation),
                None => warnings::left_mapped(checker, &allocation),
            }
        }
    }
}
