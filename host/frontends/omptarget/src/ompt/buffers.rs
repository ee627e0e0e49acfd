//! Device tracing: the entry points that a tool looks up, and filling its buffers.
//!
//! A buffer holds whole records from its start, and a cursor is a record's address. The thread that
//! fills a buffer hands it back.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use hashbrown::HashMap;
use offramp_plugin::table;
use offramp_runtime::internal::MAX_DEVICES;
use offramp_system::fork::PerProcess;
use offramp_system::sync::Mutex;
use offramp_system::{clock, libomp};

use super::abi::{self, Forms, OmptRecord, OnBufferComplete, OnBufferRequest, SetResult};
use super::tool::{OmptTool, TOOL};
use crate::global;

const RECORD: usize = size_of::<OmptRecord>();
const ALL_FORMS: [Forms; 3] = [abi::TARGET, abi::DATA_OPERATION, abi::SUBMIT];

struct RecordBuffer {
    start: usize,
    capacity: usize,
    used: usize,
    complete: OnBufferComplete,
}

impl RecordBuffer {
    fn is_full(&self) -> bool {
        self.capacity - self.used < RECORD
    }

    fn push(&mut self, record: OmptRecord) {
        if !self.is_full() {
            let at = ptr::with_exposed_provenance_mut::<OmptRecord>(self.start + self.used);
            // SAFETY: the tool has lent these bytes until the buffer is handed back.
            unsafe { at.write_unaligned(record) };
            self.used += RECORD;
        }
    }

    fn hand_back(self, tool: &OmptTool, number: usize) {
        const TOOL_OWNS_IT: c_int = 1;
        if tool.is_active() {
            let Self { start, used, complete, .. } = self;
            // SAFETY: the tool gave this callback for this buffer, which is not used again.
            unsafe { complete(number as c_int, start, used, start as u64, TOOL_OWNS_IT) };
        }
    }
}

#[derive(Default)]
struct Tracing {
    /// From a start to a stop.
    callbacks: Option<(OnBufferRequest, OnBufferComplete)>,
    is_paused: bool,
    /// A bit for each record type, or `None` while the tool has not chosen, which means all.
    chosen: Option<u64>,
    /// Never full.
    buffer: Option<RecordBuffer>,
}

impl Tracing {
    fn record_type(&self, forms: Forms) -> Option<u32> {
        let is_chosen = |kind: &u32| self.chosen.is_none_or(|bits| bits >> kind & 1 != 0);
        [forms.plain, forms.emi].into_iter().find(is_chosen).filter(|_| !self.is_paused)
    }
}

/// A parent hands back the buffers that were open at a `fork`, so its child traces nothing until asked.
static TRACING: PerProcess<Mutex<HashMap<usize, Tracing>>> = PerProcess::new();

/// A device's handle is the address of its byte here.
static HANDLES: [u8; MAX_DEVICES] = [0; _];

pub(super) fn handle(number: usize) -> *const u8 {
    &HANDLES[number]
}

fn number_of(handle: *const u8) -> Option<usize> {
    let number = handle.addr().checked_sub(HANDLES.as_ptr().addr())?;
    (number < global::runtime().device_count()).then_some(number)
}

pub(super) fn append(tool: &OmptTool, number: usize, forms: Forms, mut record: OmptRecord) {
    let mut devices = TRACING.get().lock();
    let Some(tracing) = devices.get_mut(&number).filter(|_| tool.is_active()) else { return };
    let (Some((request, complete)), Some(kind)) = (tracing.callbacks, tracing.record_type(forms))
    else {
        return;
    };
    record.kind = kind;

    let mut buffer = tracing.buffer.take();
    if buffer.is_none() {
        drop(devices);
        let (mut start, mut capacity) = (0, 0);
        // SAFETY: the tool gave this callback to `start`.
        unsafe { request(number as c_int, &mut start, &mut capacity) };
        buffer = (start != 0 && capacity > 0).then_some(RecordBuffer {
            start,
            capacity,
            used: 0,
            complete,
        });
        devices = TRACING.get().lock();
    }

    let tracing = devices.entry(number).or_default();
    let Some(mut buffer) = buffer else {
        // By OpenMP, a tool that gives no buffer gets no more records until it starts again.
        tracing.callbacks = None;
        return;
    };
    buffer.push(record);
    // Meanwhile another thread may have got a buffer too, or stopped the trace.
    if buffer.is_full() || tracing.buffer.is_some() || tracing.callbacks.is_none() {
        drop(devices);
        buffer.hand_back(tool, number);
    } else {
        tracing.buffer = Some(buffer);
    }
}

/// Makes a change to a device's tracing, and hands back the buffer that `change` gives.
fn control(handle: *const u8, change: impl FnOnce(&mut Tracing) -> Option<RecordBuffer>) -> bool {
    let (Some(tool), Some(number)) = (TOOL.get(), number_of(handle)) else { return false };
    let buffer = change(TRACING.get().lock().entry(number).or_default());
    buffer.into_iter().for_each(|buffer| buffer.hand_back(tool, number));
    true
}

pub(super) fn flush_all() {
    (0..global::runtime().device_count()).for_each(|number| _ = flush(handle(number)));
}

/// Ends the device's trace, and forgets the tool's choices.
pub(super) fn reset(number: usize) {
    control(handle(number), |tracing| std::mem::take(tracing).buffer);
}

/// # Safety
/// `name` must be null or a C string.
pub(super) unsafe extern "C" fn lookup(name: *const c_char) -> *const c_void {
    if name.is_null() {
        return ptr::null();
    }
    // SAFETY: the caller's promise.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"ompt_get_device_num_procs" => processor_count as _,
        b"ompt_get_device_time" => device_time as _,
        b"ompt_translate_time" => translate_time as _,
        b"ompt_set_trace_ompt" => choose as _,
        b"ompt_set_trace_native" => choose_native as _,
        b"ompt_start_trace" => start as _,
        b"ompt_pause_trace" => pause as _,
        b"ompt_flush_trace" => flush as _,
        b"ompt_stop_trace" => stop as _,
        b"ompt_advance_buffer_cursor" => advance as _,
        b"ompt_get_record_type" => record_type as _,
        b"ompt_get_record_ompt" => record_at as _,
        b"ompt_get_record_native" | b"ompt_get_record_abstract" => no_native_record as _,
        _ => ptr::null(),
    }
}

/// The plugin table does not give an accelerator's count, so that is 0.
extern "C" fn processor_count(handle: *const u8) -> c_int {
    let device = number_of(handle).and_then(|number| global::runtime().device(number));
    let is_cpu = device.is_some_and(|device| !device.description().has(table::ACCELERATOR));
    let count = std::thread::available_parallelism().ok().filter(|_| is_cpu);
    count.map_or(0, |count| count.get() as c_int)
}

extern "C" fn device_time(_handle: *const u8) -> u64 {
    clock::now()
}

/// To the time of `omp_get_wtime`. The offset is measured once, so that order is kept.
extern "C" fn translate_time(_handle: *const u8, time: u64) -> f64 {
    static BASE: std::sync::OnceLock<(f64, u64)> = std::sync::OnceLock::new();
    let now = (libomp::get().map_or(0.0, |libomp| (libomp.wall_time)()), clock::now());
    let (wall, then) = *BASE.get_or_init(|| now);
    wall + time.wrapping_sub(then).cast_signed() as f64 / 1e9
}

extern "C" fn choose(handle: *const u8, enable: c_uint, kind: c_uint) -> SetResult {
    const EVERY_KIND: c_uint = 0;
    let is_meant = |forms: &&Forms| [EVERY_KIND, forms.plain, forms.emi].contains(&kind);
    let meant: Vec<&Forms> = ALL_FORMS.iter().filter(is_meant).collect();
    if meant.is_empty() {
        return SetResult::Never;
    }
    let is_known = control(handle, |tracing| {
        let every = || ALL_FORMS.iter().map(|forms| 1 << forms.plain).sum();
        let bits = tracing.chosen.get_or_insert_with(|| if enable == 0 { every() } else { 0 });
        for forms in meant {
            *bits &= !(1 << forms.plain | 1 << forms.emi);
            *bits |= u64::from(enable != 0) << kind.max(forms.plain);
        }
        None
    });
    if is_known { SetResult::Always } else { SetResult::Error }
}

extern "C" fn choose_native(_handle: *const u8, _enable: c_int, _flags: c_int) -> SetResult {
    SetResult::Never
}

extern "C" fn start(
    handle: *const u8,
    request: Option<OnBufferRequest>,
    complete: Option<OnBufferComplete>,
) -> c_int {
    let Some(callbacks) = request.zip(complete) else { return 0 };
    let restart = |tracing: &mut Tracing| {
        (tracing.callbacks, tracing.is_paused) = (Some(callbacks), false);
        tracing.buffer.take()
    };
    control(handle, restart).into()
}

extern "C" fn pause(handle: *const u8, begins: c_int) -> c_int {
    let pause = |tracing: &mut Tracing| {
        tracing.is_paused = begins != 0;
        None
    };
    control(handle, pause).into()
}

extern "C" fn flush(handle: *const u8) -> c_int {
    control(handle, |tracing| tracing.buffer.take()).into()
}

extern "C" fn stop(handle: *const u8) -> c_int {
    let stop = |tracing: &mut Tracing| {
        tracing.callbacks = None;
        tracing.buffer.take()
    };
    control(handle, stop).into()
}

extern "C" fn advance(
    _handle: *const u8,
    buffer: usize,
    size: usize,
    current: usize,
    next: Option<&mut usize>,
) -> c_int {
    let left = current.checked_sub(buffer).and_then(|offset| size.checked_sub(offset));
    let next = next.filter(|_| left.is_some_and(|left| left >= 2 * RECORD));
    next.map(|next| *next = current + RECORD).is_some().into()
}

extern "C" fn record_type(buffer: usize, cursor: usize) -> c_int {
    const OMPT_RECORD: c_int = 1;
    const INVALID_RECORD: c_int = 3;
    if record_at(buffer, cursor) == 0 { INVALID_RECORD } else { OMPT_RECORD }
}

extern "C" fn record_at(buffer: usize, cursor: usize) -> usize {
    let is_record = cursor.checked_sub(buffer).is_some_and(|offset| offset.is_multiple_of(RECORD));
    if is_record { cursor } else { 0 }
}

extern "C" fn no_native_record() -> *const c_void {
    ptr::null()
}
