//! The types and numbers of `omp-tools.h`.

use std::ffi::{c_char, c_int, c_void};

/// `ompt_data_t`.
pub(super) type Data = u64;
pub(super) type Id = u64;
pub(super) type Lookup = unsafe extern "C" fn(*const c_char) -> *const c_void;

pub(super) const NO_ADDRESS: usize = !0;
pub(super) const NO_DEVICE: c_int = -1;

/// `ompt_callbacks_t`.
pub(super) const DEVICE_INITIALIZE: u32 = 12;
pub(super) const DEVICE_FINALIZE: u32 = 13;
pub(super) const DEVICE_LOAD: u32 = 14;
pub(super) const DEVICE_UNLOAD: u32 = 15;

/// An event that has a callback and a record type in two forms.
#[derive(Clone, Copy)]
pub(super) struct Forms {
    pub(super) plain: u32,
    pub(super) emi: u32,
}

pub(super) const TARGET: Forms = Forms { plain: 8, emi: 33 };
pub(super) const DATA_OPERATION: Forms = Forms { plain: 9, emi: 34 };
pub(super) const SUBMIT: Forms = Forms { plain: 10, emi: 35 };

/// `ompt_scope_endpoint_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Endpoint {
    Begin = 1,
    End = 2,
}

/// `ompt_target_t`.
pub(super) const REGION: u32 = 1;
pub(super) const ENTER_DATA: u32 = 2;
pub(super) const EXIT_DATA: u32 = 3;
pub(super) const UPDATE: u32 = 4;
/// Added to one of those for a `nowait` construct.
pub(super) const NOWAIT: u32 = 8;

/// `ompt_target_data_op_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum DataOpKind {
    Allocate = 1,
    ToDevice = 2,
    FromDevice = 3,
    Delete = 4,
    Associate = 5,
    Disassociate = 6,
}

/// `ompt_set_result_t`.
#[repr(u32)]
pub(super) enum SetResult {
    Error = 0,
    Never = 1,
    Always = 5,
}

/// `ompt_start_tool_result_t`.
#[repr(C)]
pub(super) struct Client {
    pub(super) initialize: unsafe extern "C" fn(Lookup, c_int, *mut Data) -> c_int,
    pub(super) finalize: extern "C" fn(*mut Data),
    pub(super) data: Data,
}

pub(super) type OnInitialize =
    unsafe extern "C" fn(c_int, *const c_char, *const u8, Lookup, *const c_char);
pub(super) type OnFinalize = unsafe extern "C" fn(c_int);
pub(super) type OnLoad =
    unsafe extern "C" fn(c_int, *const c_char, i64, usize, usize, *const u8, usize, Id);
pub(super) type OnUnload = unsafe extern "C" fn(c_int, Id);
pub(super) type OnTarget = unsafe extern "C" fn(u32, Endpoint, c_int, *mut Data, Id, usize);
pub(super) type OnTargetEmi =
    unsafe extern "C" fn(u32, Endpoint, c_int, *mut Data, *mut Data, *mut Data, usize);
pub(super) type OnData =
    unsafe extern "C" fn(Id, Id, DataOpKind, usize, c_int, usize, c_int, usize, usize);
pub(super) type OnDataEmi = unsafe extern "C" fn(
    Endpoint,
    *mut Data,
    *mut Data,
    *mut Id,
    DataOpKind,
    usize,
    c_int,
    usize,
    c_int,
    usize,
    usize,
);
pub(super) type OnSubmit = unsafe extern "C" fn(Id, Id, u32);
pub(super) type OnSubmitEmi = unsafe extern "C" fn(Endpoint, *mut Data, *mut Id, u32);
pub(super) type OnBufferRequest = unsafe extern "C" fn(c_int, *mut usize, *mut usize);
pub(super) type OnBufferComplete = unsafe extern "C" fn(c_int, usize, usize, u64, c_int);

/// `ompt_record_ompt_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct OmptRecord {
    pub(super) kind: u32,
    pub(super) time: u64,
    pub(super) thread: Id,
    pub(super) target: Id,
    pub(super) body: RecordBody,
}

/// The union's other members are no larger than these.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) union RecordBody {
    pub(super) target: TargetRecord,
    pub(super) data: DataRecord,
    pub(super) kernel: KernelRecord,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct TargetRecord {
    pub(super) kind: u32,
    pub(super) endpoint: Endpoint,
    pub(super) device: c_int,
    pub(super) task: Id,
    pub(super) target: Id,
    pub(super) caller: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct DataRecord {
    pub(super) id: Id,
    pub(super) operation: DataOpKind,
    pub(super) from: usize,
    pub(super) from_device: c_int,
    pub(super) to: usize,
    pub(super) to_device: c_int,
    pub(super) len: usize,
    pub(super) end_time: u64,
    pub(super) caller: usize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct KernelRecord {
    pub(super) id: Id,
    pub(super) requested_teams: u32,
    pub(super) granted_teams: u32,
    pub(super) end_time: u64,
}
