//! Streams, whose work happens only when it is waited for.

use std::time::{Duration, Instant};

use offramp_plugin::FaultKind;
use offramp_plugin::table::{Convention, Shape};

use crate::devices::{MAX_BLOCKS, MAX_THREADS};
use crate::state::{
    CallResult, DoubleState, ILLEGAL_ADDRESS, LAUNCH_FAILED, NOT_READY, begin, broken, is_set,
    require, setting, state,
};

/// It only ends a hang.
const OVERLAP_PATIENCE: Duration = Duration::from_secs(60);

enum QueuedWork {
    Copy { to: usize, from: usize, size: usize },
    Fill { to: usize, value: u8, size: usize },
    Event(usize),
    Kernel { module: usize, name: String, values: Vec<Vec<u8>>, shape: Shape },
}

pub struct FakeStream {
    device: usize,
    queued: Vec<QueuedWork>,
    /// Whether it has been asked about its present work.
    is_queried: bool,
}

impl FakeStream {
    fn has_kernel(&self) -> bool {
        self.queued.iter().any(|work| matches!(work, QueuedWork::Kernel { .. }))
    }
}

pub fn wait(call: &str, handle: usize) -> CallResult {
    let mut guard = begin(call)?;
    let outcome = guard.outcome();
    while guard.is_held_back(handle)? {
        drop(guard);
        std::thread::sleep(Duration::from_millis(1));
        guard = state();
    }
    // The work of a wait that fails may not have been done.
    if outcome.is_err() {
        guard.stream(handle)?.queued.clear();
    }
    outcome.and_then(|()| guard.run(handle))
}

impl DoubleState {
    pub fn create_stream(&mut self, flags: u32) -> CallResult<usize> {
        require(flags == 1, "a stream does not block on the default one");
        let (device, handle) = (self.current()?, self.new_handle());
        self.streams.insert(handle, FakeStream { device, queued: Vec::new(), is_queried: false });
        Ok(handle)
    }

    fn stream(&mut self, handle: usize) -> CallResult<&mut FakeStream> {
        let device = self.current()?;
        let stream = self.streams.get_mut(&handle).unwrap_or_else(|| broken("a stream is live"));
        require(stream.device == device, "a stream is used in its own context");
        Ok(stream)
    }

    /// Whether the stream has a kernel that must go on running until more streams have one.
    fn is_held_back(&mut self, handle: usize) -> CallResult<bool> {
        let Some(wanted) = setting::<usize>("DOUBLE_OVERLAP") else { return Ok(false) };
        let is_marked = |work: &QueuedWork| match work {
            QueuedWork::Kernel { shape, .. } => shape.teams[0] > 1,
            _ => false,
        };
        if self.has_overlapped || !self.stream(handle)?.queued.iter().any(is_marked) {
            return Ok(false);
        }

        let since: Instant = *self.held_since.get_or_insert_with(Instant::now);
        require(since.elapsed() < OVERLAP_PATIENCE, "the kernels overlap");
        self.has_overlapped = self.streams.values().filter(|it| it.has_kernel()).count() >= wanted;
        Ok(!self.has_overlapped)
    }

    /// Work is never finished when it is first asked about.
    pub fn query(&mut self, handle: usize) -> CallResult {
        let stream = self.stream(handle)?;
        let is_new = !stream.queued.is_empty() && !std::mem::replace(&mut stream.is_queried, true);
        if is_new || self.is_held_back(handle)? { Err(NOT_READY) } else { self.run(handle) }
    }

    pub fn destroy_stream(&mut self, handle: usize) -> CallResult {
        self.run(handle)?;
        self.streams.remove(&handle);
        self.outcome()
    }

    pub fn has_queued_kernel_of(&self, handle: usize) -> bool {
        let mut all = self.streams.values().flat_map(|stream| &stream.queued);
        all.any(|work| matches!(work, QueuedWork::Kernel { module, .. } if *module == handle))
    }

    /// Each end is an address and its device, or none for the host.
    pub fn queue_copy(
        &mut self,
        ends: [(usize, Option<usize>); 2],
        size: usize,
        stream: usize,
    ) -> CallResult {
        for (address, device) in ends {
            match device {
                Some(device) => self.memory.check_device_range(address, size, device),
                None => self.memory.check_host_range(address),
            }
        }
        self.stream(stream)?.queued.push(QueuedWork::Copy { to: ends[0].0, from: ends[1].0, size });
        Ok(())
    }

    pub fn queue_fill(&mut self, to: usize, value: u8, size: usize, stream: usize) -> CallResult {
        self.memory.check_device_range(to, size, self.current()?);
        self.stream(stream)?.queued.push(QueuedWork::Fill { to, value, size });
        Ok(())
    }

    pub fn create_event(&mut self) -> CallResult<usize> {
        let handle: usize = self.current().map(|_| self.new_handle())?;
        self.events.insert(handle, None);
        Ok(handle)
    }

    fn event(&mut self, handle: usize) -> &mut Option<Instant> {
        self.events.get_mut(&handle).unwrap_or_else(|| broken("an event is live"))
    }

    /// One that is still queued goes when its turn has come.
    pub fn destroy_event(&mut self, handle: usize) -> CallResult {
        require(self.events.remove(&handle).is_some(), "a destroyed event is live");
        self.outcome()
    }

    pub fn queue_event(&mut self, event: usize, stream: usize) -> CallResult {
        *self.event(event) = None;
        self.stream(stream)?.queued.push(QueuedWork::Event(event));
        // LLVM's runtime counts on work that is before an event to make progress by itself.
        if self.serves_llvm { self.run(stream) } else { Ok(()) }
    }

    pub fn time_events(&mut self, from: usize, to: usize) -> CallResult<f32> {
        let (from, to) = self.event(from).to_owned().zip(*self.event(to)).ok_or(NOT_READY)?;
        Ok(((to - from).as_secs_f32() - (from - to).as_secs_f32()) * 1000.0)
    }

    /// # Safety
    /// `parameters` must point at each of the function's values.
    pub unsafe fn queue_kernel(
        &mut self,
        function: usize,
        [teams, threads]: [[u32; 3]; 2],
        group_memory: u32,
        stream: usize,
        parameters: *const *const u8,
    ) -> CallResult {
        let is_within =
            |asked: [u32; 3], most: [u32; 3]| (0..3).all(|i| (1..=most[i]).contains(&asked[i]));
        require(
            is_within(teams, MAX_BLOCKS) && is_within(threads, MAX_THREADS),
            "a grid is within limits",
        );
        let fits = (0..3).all(|axis| teams[axis].checked_mul(threads[axis]).is_some());
        require(fits || !self.is_hip, "a grid has fewer than 2^32 threads on an axis");

        let has_stack_limit: bool = self.devices[self.current()?].stack.is_some();
        let function = self.function(function)?;
        require(
            threads.iter().product::<u32>() <= function.max_threads,
            "a block is within its kernel's limit",
        );
        require(
            has_stack_limit || !function.is_stack_unbounded,
            "a kernel whose stack the compiler could not size gets more than the default",
        );
        require(
            group_memory <= function.allowed_shared_bytes,
            "dynamic shared memory has been allowed",
        );

        // SAFETY: the caller's promise.
        let copy = |(index, &size): (usize, &usize)| unsafe {
            std::slice::from_raw_parts(parameters.add(index).read(), size).to_vec()
        };
        let work = QueuedWork::Kernel {
            module: function.module,
            name: function.name.clone(),
            values: function.parameter_sizes.iter().enumerate().map(copy).collect(),
            shape: Shape { teams, threads, group_memory, ..Shape::single(Convention::Values) },
        };
        if is_set("DOUBLE_LOG") {
            eprintln!("grid {teams:?} {threads:?} {group_memory}");
        }
        self.stream(stream)?.queued.push(work);
        Ok(())
    }

    pub fn run(&mut self, handle: usize) -> CallResult {
        let stream = self.stream(handle)?;
        let device = stream.device;
        stream.is_queried = false;
        for work in std::mem::take(&mut stream.queued) {
            let ran = match work {
                QueuedWork::Copy { to, from, size } => {
                    self.memory.copy(to, from, size);
                    continue;
                }
                QueuedWork::Fill { to, value, size } => {
                    // SAFETY: the range was checked when the fill was queued.
                    self.memory.with_access(to, size, || unsafe {
                        (to as *mut u8).write_bytes(value, size)
                    });
                    continue;
                }
                QueuedWork::Event(event) => {
                    self.events.entry(event).and_modify(|time| *time = Some(Instant::now()));
                    continue;
                }
                QueuedWork::Kernel { values, .. } if is_set("DOUBLE_DRY") => {
                    self.show_record("first", values.first());
                    self.show_record("last", values.last());
                    continue;
                }
                QueuedWork::Kernel { module, name, values, shape } => {
                    self.modules[&module].run(&self.memory, &name, &values, shape)
                }
            };
            self.has_run_a_kernel = true;
            let Err(why) = ran else { continue };
            let is_access = why.fault().is_some_and(|fault| fault.kind == FaultKind::Access);
            require(
                is_access || why.to_string().contains("trap"),
                &format!("the twin runs, but {why}"),
            );
            if is_set("DOUBLE_ABORTS") {
                std::process::abort();
            }
            self.devices[device].has_faulted = true;
            return Err(if is_access { ILLEGAL_ADDRESS } else { LAUNCH_FAILED });
        }
        Ok(())
    }

    /// Prints up to three words of what a parameter points at. `@N` is an address with N bytes.
    fn show_record(&self, which: &str, parameter: Option<&Vec<u8>>) {
        let address =
            parameter.and_then(|it| it.first_chunk()).map_or(0, |it| usize::from_le_bytes(*it));
        let show = |index: usize| {
            let word: usize = self.memory.word(address + 8 * index);
            self.memory.room_at(word).map_or(format!(" {word}"), |room| format!(" @{room}"))
        };
        let count: usize = self.memory.room_at(address).map_or(0, |room| (room / 8).min(3));
        eprintln!("{which}{}", (0..count).map(show).collect::<String>());
    }

    pub fn run_all(&mut self) -> CallResult {
        let device = self.current()?;
        let own = self.streams.iter().filter(|(_, stream)| stream.device == device);
        own.map(|(&handle, _)| handle)
            .collect::<Vec<usize>>()
            .into_iter()
            .try_for_each(|it| self.run(it))
    }

    /// Freeing waits for the device.
    pub fn free(&mut self, address: usize, is_pinned: bool) -> CallResult {
        self.run_all()?;
        self.memory.free(address, is_pinned);
        self.outcome()
    }
}
