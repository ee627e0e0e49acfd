//! A checked device: its ledger, and launching with the ledger's inspections.
//!
//! A round trip to the worker takes longer than a short kernel. So launches that the ledger calls
//! routine, of images that cannot print, are queued and sent in batches. Anything that could show
//! their effects waits for them first.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock};

use offramp_core::check::{Access, Coverage, Damage, Inspection, Ledger, Origin, Site};
use offramp_core::mapping::MapItem;
use offramp_core::{HostAddr, HostRange};
use offramp_isolation::protocol::{Batch, Call, Ran};
use offramp_isolation::{Isolated, MAX_DEVICES, Posted, Supervisor, Trouble, call_of, lock};
use offramp_plugin::table::{Launch, Load, MemoryKind, SymbolKind};
use offramp_plugin::{Failure, Plugin};

use super::memory::Memory;
use super::{CHECKER, ITEMS, current_site, errors, warnings};

/// As many as a byte can number.
const BATCH_SIZE: usize = 256;

/// How many of a batch's calls a new one is compared with.
const RECENT_CALLS: usize = 16;

/// A kernel, and the last launch of it that was waited for.
#[derive(Clone, Default)]
pub(super) struct Kernel {
    image: usize,
    is_quiet: bool,
    pub(super) site: Site,
    pub(super) items: Vec<MapItem>,
}

#[derive(Default)]
struct Image {
    is_quiet: bool,
    variables: HashSet<usize>,
}

pub(super) struct State {
    pub(super) memory: Memory,
    pub(super) ledger: Ledger,
    pub(super) kernels: hashbrown::HashMap<usize, Kernel>,
    images: HashMap<usize, Image>,
    queued: Batch,
    /// The batch that was started last, and its reply if that is still to come.
    latest: Batch,
    awaited: Option<Posted>,
    /// How many threads are waiting for a launch of their own.
    running: usize,
}

/// What stops the program. It is reported once the state is unlocked.
pub(super) enum Mistake {
    Trouble(Trouble),
    /// With the launches that are likeliest to have done it.
    Damage(Box<Damage>, Batch),
}

static STATES: [OnceLock<Mutex<State>>; MAX_DEVICES] = [const { OnceLock::new() }; _];

/// The state of an open device. The lock is held across calls to its worker, which never calls back,
/// and across nothing that could wait for the loader.
pub(super) fn state(index: usize) -> MutexGuard<'static, State> {
    let new = || {
        let device = offramp_isolation::device(index).expect("the runtime uses only open devices");
        Mutex::new(State {
            memory: Memory(device),
            ledger: Ledger::default(),
            kernels: Default::default(),
            images: HashMap::new(),
            queued: Batch::default(),
            latest: Batch::default(),
            awaited: None,
            running: 0,
        })
    };
    lock(STATES[index].get_or_init(new))
}

/// Runs `work` on the state, and reports its mistake. A plain refusal is left to the caller.
#[inline]
fn with_state<T>(
    index: usize,
    work: impl FnOnce(&mut State) -> Result<T, Mistake>,
) -> Result<T, Failure> {
    let result = work(&mut state(index));
    result.map_err(|mistake| match mistake {
        Mistake::Trouble(trouble) => errors::trouble(index, trouble),
        Mistake::Damage(damage, batch) => errors::damage(index, &damage, &batch),
    })
}

impl State {
    fn blame(&self, damage: Box<Damage>) -> Mistake {
        Mistake::Damage(damage, self.latest.clone())
    }

    /// Takes in what the worker says of the latest batch.
    fn review(&mut self, ran: &Ran, is_thorough: bool) -> Result<(), Mistake> {
        let each = ran.nanoseconds / self.latest.order.len().max(1) as u64;
        self.latest.calls.iter().for_each(|call| self.ledger.timed(call.kernel, each));
        let parameters = self.latest.calls.iter().flat_map(|call| call.parameters.iter().copied());
        let damage =
            self.ledger.damage_after(parameters, is_thorough, self.running == 0, &self.memory);
        damage.map_or(Ok(()), |damage| Err(self.blame(damage.into())))
    }

    fn await_batch(&mut self) -> Result<(), Mistake> {
        let Some(posted) = self.awaited.take() else { return Ok(()) };
        let ran = self.memory.0.finish_run(posted).map_err(Mistake::Trouble)?;
        self.review(&ran, false)
    }

    fn send_batch(&mut self) -> Result<(), Mistake> {
        self.await_batch()?;
        std::mem::swap(&mut self.latest, &mut self.queued);
        self.queued.calls.clear();
        self.queued.order.clear();
        self.awaited =
            Some(self.memory.0.start_run(&self.latest, Vec::new()).map_err(Mistake::Trouble)?);
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Mistake> {
        if !self.queued.order.is_empty() {
            self.send_batch()?;
        }
        self.await_batch()
    }

    /// # Safety
    /// As for [`call_of`].
    #[inline]
    unsafe fn queue(&mut self, kernel: usize, launch: &Launch<'_>) -> Result<(), Mistake> {
        let Batch { calls, order } = &mut self.queued;
        let is_same = |call: &Call| {
            call.kernel == kernel
                && call.parameters == launch.parameters.get()
                && call.shape == launch.shape
        };
        let age = calls.iter().rev().take(RECENT_CALLS).position(is_same).unwrap_or_else(|| {
            // SAFETY: the caller's promise.
            calls.push(unsafe { call_of(kernel, launch) });
            0
        });
        order.push((calls.len() - 1 - age) as u8);
        if order.len() == BATCH_SIZE { self.send_batch() } else { Ok(()) }
    }

    fn remember_launch(&mut self, kernel: usize) {
        let record = self.kernels.entry(kernel).or_default();
        record.site = current_site();
        // SAFETY: the items are set only while their construct is running on this thread.
        ITEMS
            .get()
            .map_or(&[][..], |items| unsafe { items.as_ref() })
            .clone_into(&mut record.items);
    }
}

/// Launches a kernel, waits for it, and gives the warnings that it has earned.
fn launch_inspected(index: usize, call: Call, inspection: &Inspection) -> Result<(), Failure> {
    let (kernel, device, batch) =
        (call.kernel, offramp_isolation::device(index)?, Batch::from(call));
    let ranges = inspection.watches.iter().map(|watch| watch.range.clone()).collect();
    let ran = device.start_run(&batch, ranges).and_then(|posted| device.finish_run(posted));
    let findings = with_state(index, |state| {
        state.running -= 1;
        let ran = ran.map_err(Mistake::Trouble)?;
        state.await_batch()?;
        state.latest = batch;
        state.review(&ran, inspection.is_thorough)?;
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
        warnings::bad_read(warning, &allocation, || device.locate(&frames));
    }
    Ok(())
}

/// The checker's supervision of devices that run the `sim` plugin, or else the `cpu` plugin.
pub(super) struct Checked<const IS_SIM: bool>;

impl<const IS_SIM: bool> Supervisor for Checked<IS_SIM> {
    const INNER: &'static str = if IS_SIM { "sim" } else { "cpu" };
    const LINKS: bool = IS_SIM;

    fn folder() -> Option<PathBuf> {
        CHECKER.get().map(|checker| checker.folder.clone())
    }

    fn is_wanted() -> bool {
        super::stand_in().is_none()
    }

    fn explain(index: usize, trouble: Trouble) -> Failure {
        errors::trouble(index, trouble)
    }

    fn settle(index: usize) {
        if let Err(failure) = with_state(index, State::settle) {
            errors::failed(index, &failure);
        }
    }

    fn loaded(index: usize, image: usize, is_quiet: bool, load: &Load<'_>) {
        let mut variables: HashSet<usize> = HashSet::new();
        for entry in load.entries.get().iter().filter(|entry| entry.kind == SymbolKind::Variable) {
            let name = entry.name.get();
            // SAFETY: the image has just been loaded.
            let found =
                unsafe { Isolated::<Self>::find_symbol(index as i32, image, name, entry.kind) };
            if let (Ok(Some(address)), Ok(host)) =
                (found, HostRange::new(HostAddr(entry.host), entry.size))
            {
                let State { ledger, memory, .. } = &mut *state(index);
                ledger.add_variable(name.to_string_lossy().into(), host, address, memory);
                variables.insert(address);
            }
        }
        state(index).images.insert(image, Image { is_quiet, variables });
    }

    fn found_kernel(index: usize, image: usize, kernel: usize) {
        let mut state = state(index);
        let is_quiet = state.images.get(&image).is_some_and(|image| image.is_quiet);
        state.kernels.insert(kernel, Kernel { image, is_quiet, ..Kernel::default() });
    }

    fn unloading(index: usize, image: usize) {
        Self::settle(index);
        let State { ledger, kernels, images, latest, .. } = &mut *state(index);
        *latest = Batch::default();
        for (kernel, _) in kernels.extract_if(|_, kernel| kernel.image == image) {
            ledger.forget_kernel(kernel);
        }
        // Threads that raced to load an image share its variables.
        for address in images.remove(&image).unwrap_or_default().variables {
            if !images.values().any(|other| other.variables.contains(&address)) {
                ledger.remove_variable(address);
            }
        }
    }

    fn allocate(index: usize, size: usize, kind: MemoryKind) -> Result<usize, Failure> {
        let placement = offramp_isolation::device(index)?.allocate(size, kind)?;
        with_state(index, |state| {
            let address = placement.section.start;
            let damage = state.ledger.allocated(placement, current_site(), &state.memory);
            damage.map_or(Ok(address), |damage| Err(state.blame(damage.into())))
        })
    }

    fn release(index: usize, address: usize) -> Result<(), Failure> {
        let dropped = with_state(index, |state| {
            state.settle()?;
            state
                .ledger
                .released(address, current_site(), &state.memory)
                .map_err(|damage| state.blame(damage))
        })?;
        dropped.iter().for_each(warnings::dropped_results);
        offramp_isolation::device(index)?.release(address)
    }

    #[inline]
    unsafe fn launch(index: usize, kernel: usize, launch: &Launch<'_>) -> Result<(), Failure> {
        let inspection = with_state(index, |state| {
            let (parameters, is_alone) = (launch.parameters.get(), state.running == 0);
            let inspection = state.ledger.inspect(kernel, parameters, is_alone, &state.memory);
            if inspection.is_routine
                && state.kernels.get(&kernel).is_some_and(|kernel| kernel.is_quiet)
                && !state.memory.0.shares_blocks()
            {
                // SAFETY: the caller's promise.
                return unsafe { state.queue(kernel, launch) }.map(|()| None);
            }
            state.settle()?;
            state.remember_launch(kernel);
            state.running += 1;
            Ok(Some(inspection))
        })?;
        // SAFETY: the caller's promise.
        inspection
            .map_or(Ok(()), |it| launch_inspected(index, unsafe { call_of(kernel, launch) }, &it))
    }

    fn exiting() {
        for (index, _) in offramp_isolation::devices() {
            let unfinished = with_state(index, |state| {
                state.settle()?;
                if let Some(damage) = state.ledger.any_damage(&state.memory) {
                    return Err(state.blame(damage.into()));
                }
                let left =
                    state.ledger.allocations().filter(|it| matches!(it.origin, Origin::Mapping(_)));
                let mut seen = HashSet::new();
                let left = left.filter(|it| seen.insert((it.made_at, &it.name)));
                Ok(state.ledger.unexcused().chain(left).cloned().collect::<Vec<_>>())
            });
            for allocation in unfinished.unwrap_or_else(|failure| errors::failed(index, &failure)) {
                match allocation.freed_at {
                    Some(_) => warnings::dropped_results(&allocation),
                    None => warnings::left_mapped(&allocation),
                }
            }
        }
    }
}
