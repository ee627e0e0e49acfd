//! The callbacks and trace records of target regions, data operations and kernels.
//!
//! Where a tool has both forms of a callback, it gets the EMI form.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_int;
use std::ptr;

use offramp_core::mapping::{Change, MapType, Mapping, Step};
use offramp_runtime::internal::{
    ConstructKind, Event, KernelRun, MemorySpace, Movement, Outcome, Phase, Pointer, Request, Site,
    Transfer,
};
use offramp_system::{clock, thread};

use super::abi::{
    self, Data, DataOpKind, DataRecord, Endpoint, Forms, Id, KernelRecord, OmptRecord, OnData,
    OnDataEmi, OnSubmit, OnSubmitEmi, OnTarget, OnTargetEmi, RecordBody, TargetRecord,
};
use super::tool::{DataQuery, OmptTool};
use super::{buffers, devices};
use crate::devices::count as host_number;

/// What is kept from a call's begin to its end. The tool writes the cells through pointers.
struct CallRecord {
    outer: *const CallRecord,
    caller: usize,
    /// 0 for a routine, which is in no target region.
    target_id: Id,
    task_data: *mut Data,
    target_task_data: *mut Data,
    target_data: Cell<Data>,
    operation_id: Cell<Id>,
    operation_start: Cell<u64>,
    /// The region's `firstprivate` items by host address, each with its allocation once it has one.
    privates: RefCell<Vec<(usize, Option<DataOperation>)>>,
    /// The allocations that the tool has not heard of, in order. Each is told just before its own copy.
    untold: RefCell<VecDeque<DataOperation>>,
}

thread_local! {
    /// A leaked box, or null. A cell with a destructor would take the loader lock.
    static INNERMOST: Cell<*const CallRecord> = const { Cell::new(ptr::null()) };
}

#[derive(Clone, Copy)]
struct DataOperation {
    operation: DataOpKind,
    /// Whose trace it goes in.
    device: usize,
    from: (usize, c_int),
    to: (usize, c_int),
    len: usize,
}

impl DataOperation {
    /// Gives the host's range memory on the device, or ends that.
    fn pairing(
        operation: DataOpKind,
        device: usize,
        (host, there): (usize, usize),
        len: usize,
    ) -> Self {
        Self { operation, device, from: (host, host_number()), to: (there, device as c_int), len }
    }

    fn deletion(device: usize, address: usize, len: usize) -> Self {
        let (from, to) = ((address, device as c_int), (0, abi::NO_DEVICE));
        Self { operation: DataOpKind::Delete, device, from, to, len }
    }

    fn of_transfer(transfer: &Transfer<'_>) -> Self {
        let side = |end: Pointer<'_>| match end.space {
            MemorySpace::Host => (end.address, host_number()),
            MemorySpace::Device(device) => (end.address, device.number() as c_int),
        };
        let operation = match transfer.action {
            Movement::ToHost | Movement::BetweenDevices => DataOpKind::FromDevice,
            Movement::ToDevice | Movement::Attach | Movement::Fill => DataOpKind::ToDevice,
        };
        let (device, len) = (transfer.device.number(), transfer.len);
        Self { operation, device, from: side(transfer.from), to: side(transfer.to), len }
    }

    fn of_routine(request: &Request<'_>, outcome: Option<Outcome>) -> Option<Self> {
        Some(match *request {
            Request::Allocate { space: MemorySpace::Device(device), size, .. } => {
                let block = if let Some(Outcome::Allocated(block)) = outcome { block } else { 0 };
                Self::pairing(DataOpKind::Allocate, device.number(), (0, block), size)
            }
            Request::Free {
                block: Pointer { space: MemorySpace::Device(device), address },
                ..
            } => Self::deletion(device.number(), address, 0),
            Request::Associate { device, range, address } => {
                let addresses = (range.start().0, address.0);
                Self::pairing(DataOpKind::Associate, device.number(), addresses, range.len())
            }
            Request::Disassociate { device, start } => {
                Self::pairing(DataOpKind::Disassociate, device.number(), (start.0, 0), 0)
            }
            _ => Self::of_transfer(&Transfer::of_request(request)?),
        })
    }
}

pub(super) fn begin(tool: &OmptTool, site: &Site, request: &Request<'_>) {
    let (target_id, items) = match request {
        Request::Construct { items, .. } => (tool.new_id(), *items),
        _ => (0, &[][..]),
    };
    let privates = items.iter().filter(|item| item.kind.has(MapType::PRIVATE));
    // SAFETY: libomp answers on any thread, for as long as the tool is active.
    let ask = |query: DataQuery| tool.is_active().then(|| unsafe { query() });

    let call: &CallRecord = Box::leak(Box::new(CallRecord {
        outer: INNERMOST.get(),
        caller: site.caller.0,
        target_id,
        task_data: ask(tool.task_data).unwrap_or_default(),
        // A `nowait` construct runs inside its target task, and libomp's other answer is not that task's.
        target_task_data: ask(if site.is_nowait() {
            tool.task_data
        } else {
            tool.target_task_data
        })
        .unwrap_or_default(),
        target_data: Cell::new(0),
        operation_id: Cell::new(0),
        operation_start: Cell::new(0),
        privates: RefCell::new(privates.map(|item| (item.range.start().0, None)).collect()),
        untold: RefCell::default(),
    }));
    INNERMOST.set(call);
    call.request(tool, Endpoint::Begin, request, None, site);
}

pub(super) fn end(tool: &OmptTool, site: &Site, request: &Request<'_>, outcome: Outcome) {
    let innermost = INNERMOST.get();
    // SAFETY: `begin` leaked the box on this thread, and it is freed only below.
    let Some(call) = (unsafe { innermost.as_ref() }) else { return };
    call.tell_allocations(tool, None);
    for block in call.privates.take().into_iter().filter_map(|(_, block)| block) {
        call.whole_operation(tool, DataOperation::deletion(block.device, block.to.0, block.len));
    }
    call.request(tool, Endpoint::End, request, Some(outcome), site);
    INNERMOST.set(call.outer);
    // SAFETY: as above, and nothing points to it now.
    drop(unsafe { Box::from_raw(innermost.cast_mut()) });
}

pub(super) fn event(tool: &OmptTool, event: Event<'_>) {
    // SAFETY: `begin` leaked the box on this thread, and its `end` has not come.
    let Some(call) = (unsafe { INNERMOST.get().as_ref() }) else { return };
    let endpoint = |phase| if phase == Phase::Begin { Endpoint::Begin } else { Endpoint::End };
    match event {
        Event::Mapping(_, device, note) => match note.change {
            Change::Created(Mapping { range, device: address, .. }) => {
                let addresses = (range.start().0, address.0);
                let made = DataOperation::pairing(
                    DataOpKind::Allocate,
                    device.number(),
                    addresses,
                    range.len(),
                );
                call.untold.borrow_mut().push_back(made);
            }
            Change::Removed(Mapping { range, device: address, .. }) => {
                call.tell_allocations(tool, None);
                call.whole_operation(
                    tool,
                    DataOperation::deletion(device.number(), address.0, range.len()),
                );
            }
            _ => {}
        },
        Event::Copy(phase, _, device, step) => {
            let filled = if let Step::Upload { device, .. } = step { Some(device.0) } else { None };
            call.tell_allocations(tool, filled);
            if let Some(block) = call.new_private(device.number(), step) {
                call.whole_operation(tool, block);
            }
            let operation = DataOperation::of_transfer(&Transfer::of_step(device, step));
            call.data_operation(tool, endpoint(phase), operation);
        }
        Event::Launch(phase, _, device, kernel) => {
            call.tell_allocations(tool, None);
            call.submit(tool, endpoint(phase), device.number(), kernel);
        }
        _ => {}
    }
}

impl CallRecord {
    fn request(
        &self,
        tool: &OmptTool,
        endpoint: Endpoint,
        request: &Request<'_>,
        outcome: Option<Outcome>,
        site: &Site,
    ) {
        if let Request::Construct { kind, device, .. } = *request {
            let kind = match kind {
                ConstructKind::Target => abi::REGION,
                ConstructKind::Enter => abi::ENTER_DATA,
                ConstructKind::Exit => abi::EXIT_DATA,
                ConstructKind::Update => abi::UPDATE,
            } + if site.is_nowait() { abi::NOWAIT } else { 0 };
            devices::announce(tool, device.number());
            self.region(tool, endpoint, device.number(), kind);
        } else if let Some(operation) = DataOperation::of_routine(request, outcome) {
            devices::announce(tool, operation.device);
            self.data_operation(tool, endpoint, operation);
        }
    }

    /// Tells of the allocations up to the one that holds the address `filled`, or else of all.
    fn tell_allocations(&self, tool: &OmptTool, filled: Option<usize>) {
        let mut untold: VecDeque<DataOperation> = self.untold.take();
        let count: usize = filled.map_or(untold.len(), |address| {
            let holds = |it: &DataOperation| (it.to.0..it.to.0 + it.len).contains(&address);
            untold.iter().position(holds).map_or(0, |index| index + 1)
        });
        untold.drain(..count).for_each(|made| self.whole_operation(tool, made));
        self.untold.replace(untold);
    }

    /// The allocation that `step` is the first to fill, if that is a `firstprivate` item's.
    fn new_private(&self, number: usize, step: &Step) -> Option<DataOperation> {
        let Step::Upload { host, device, len, .. } = *step else { return None };
        let mut privates = self.privates.borrow_mut();
        let (_, block) =
            privates.iter_mut().find(|(at, block)| *at == host.0 && block.is_none())?;
        *block =
            Some(DataOperation::pairing(DataOpKind::Allocate, number, (host.0, device.0), len));
        *block
    }

    /// The tool's own id for the region, if it gave one.
    fn recorded_id(&self) -> Id {
        Some(self.target_data.get()).filter(|&id| id != 0).unwrap_or(self.target_id)
    }

    fn record(&self, tool: &OmptTool, device: usize, forms: Forms, time: u64, body: RecordBody) {
        let (thread, target) = (thread::id() as Id, self.recorded_id());
        buffers::append(tool, device, forms, OmptRecord { kind: 0, time, thread, target, body });
    }

    fn region(&self, tool: &OmptTool, endpoint: Endpoint, number: usize, kind: u32) {
        let Self { task_data, target_task_data, caller, .. } = *self;
        let (device, target_data) = (number as c_int, self.target_data.as_ptr());
        let record = || {
            // SAFETY: libomp keeps the task's data while the task runs.
            let task = unsafe { task_data.as_ref() }.copied().unwrap_or(0);
            let target =
                TargetRecord { kind, endpoint, device, task, target: self.recorded_id(), caller };
            self.record(tool, number, abi::TARGET, clock::now(), RecordBody { target });
        };
        // Records lie between the callbacks, where a tool may set an id, or start or flush a trace.
        if endpoint == Endpoint::End {
            record();
        }
        // SAFETY: those are the callbacks' types, and the cell outlives the calls.
        unsafe {
            if let Some(call) = tool.callback::<OnTargetEmi>(abi::TARGET.emi) {
                call(kind, endpoint, device, task_data, target_task_data, target_data, caller);
            } else if let Some(call) = tool.callback::<OnTarget>(abi::TARGET.plain) {
                call(kind, endpoint, device, task_data, self.target_id, caller);
            }
        }
        if endpoint == Endpoint::Begin {
            record();
        }
    }

    /// For work that the runtime tells of once it is done.
    fn whole_operation(&self, tool: &OmptTool, operation: DataOperation) {
        let mut asked: DataOperation = operation;
        if operation.operation == DataOpKind::Allocate {
            asked.to.0 = 0;
        }
        self.data_operation(tool, Endpoint::Begin, asked);
        self.data_operation(tool, Endpoint::End, operation);
    }

    /// Runs `callbacks` outside the time of an operation. At the end, gives that time.
    fn around(
        &self,
        tool: &OmptTool,
        endpoint: Endpoint,
        callbacks: impl FnOnce(),
    ) -> Option<(u64, u64)> {
        if endpoint == Endpoint::End {
            let end = clock::now();
            callbacks();
            return Some((self.operation_start.get(), end));
        }
        self.operation_id.set(tool.new_id());
        callbacks();
        self.operation_start.set(clock::now());
        None
    }

    fn data_operation(&self, tool: &OmptTool, endpoint: Endpoint, data: DataOperation) {
        let DataOperation {
            operation, from: (from, from_device), to: (to, to_device), len, ..
        } = data;
        let (id, caller) = (&self.operation_id, self.caller);
        // The plain form comes once, and an allocation has no address before its end.
        let is_plain_due = (endpoint == Endpoint::End) == (operation == DataOpKind::Allocate);
        // SAFETY: those are the callbacks' types, and the cells outlive the calls.
        let times = self.around(tool, endpoint, || unsafe {
            if let Some(call) = tool.callback::<OnDataEmi>(abi::DATA_OPERATION.emi) {
                let (task, target) = (self.target_task_data, self.target_data.as_ptr());
                let id = id.as_ptr();
                call(
                    endpoint,
                    task,
                    target,
                    id,
                    operation,
                    from,
                    from_device,
                    to,
                    to_device,
                    len,
                    caller,
                );
            } else if let Some(call) = tool.callback::<OnData>(abi::DATA_OPERATION.plain)
                && is_plain_due
            {
                call(
                    self.target_id,
                    id.get(),
                    operation,
                    from,
                    from_device,
                    to,
                    to_device,
                    len,
                    caller,
                );
            }
        });
        if let Some((start, end_time)) = times {
            let id = id.get();
            let record = DataRecord {
                id,
                operation,
                from,
                from_device,
                to,
                to_device,
                len,
                end_time,
                caller,
            };
            self.record(tool, data.device, abi::DATA_OPERATION, start, RecordBody { data: record });
        }
    }

    fn submit(&self, tool: &OmptTool, endpoint: Endpoint, device: usize, run: &KernelRun<'_>) {
        let teams: u32 = run.shape.teams[0];
        let id = &self.operation_id;
        // SAFETY: those are the callbacks' types, and the cells outlive the calls.
        let times = self.around(tool, endpoint, || unsafe {
            if let Some(call) = tool.callback::<OnSubmitEmi>(abi::SUBMIT.emi) {
                call(endpoint, self.target_data.as_ptr(), id.as_ptr(), teams);
            } else if let Some(call) = tool.callback::<OnSubmit>(abi::SUBMIT.plain)
                && endpoint == Endpoint::Begin
            {
                call(self.target_id, id.get(), teams);
            }
        });
        if let Some((start, end_time)) = times {
            let kernel = KernelRecord {
                id: id.get(),
                requested_teams: teams,
                granted_teams: run.grid.teams[0],
                end_time,
            };
            self.record(tool, device, abi::SUBMIT, start, RecordBody { kernel });
        }
    }
}
