//! The drivers' functions.

use std::ffi::{CStr, c_char};

use crate::devices::{MAX_SHARED_BYTES, capacity};
use crate::memory::AllocationKind;
use crate::state::{self, CURRENT, CallResult, DoubleState, begin, require, setting};
use crate::{modules, streams};

/// Defines a function under each of its names. The body gets the state, or else only the name.
macro_rules! export {
    ($($($name:ident)|+ ($($parameters:tt)*) $form:ident $body:expr;)*) => {
        $(export!(@each [$($name)+] ($($parameters)*) $form $body);)*
    };
    (@each [$($name:ident)+] $parameters:tt $form:ident $body:expr) => {
        $(export!(@one $name $parameters $form $body);)+
    };
    (@one $name:ident $parameters:tt $form:ident $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters -> i32 {
            $form(stringify!($name).trim_end_matches("_v2"), $body).err().unwrap_or(0)
        }
    };
}

pub fn locked(name: &str, body: impl FnOnce(&mut DoubleState) -> CallResult) -> CallResult {
    body(&mut *begin(name)?)
}

fn unlocked(name: &str, body: impl FnOnce(&str) -> CallResult) -> CallResult {
    body(name)
}

pub fn give<T>(out: &mut T, value: T) -> CallResult {
    *out = value;
    Ok(())
}

fn text<'a>(name: *const c_char) -> &'a str {
    // SAFETY: the drivers take names as C strings.
    unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default()
}

fn write_text(out: *mut u8, room: usize, text: &str) -> CallResult {
    let bytes = [&text.as_bytes()[..text.len().min(room - 1)], b"\0"].concat();
    // SAFETY: the caller of the driver gave this much room.
    unsafe { out.copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

fn enable_peer(state: &mut DoubleState, peer: usize, flags: u32) -> CallResult {
    let device = state.current()?;
    require(flags == 0 && peer != device, "a peer is another device");
    let peers = &mut state.devices[device].peers;
    if peers.contains(&peer) {
        return Err(state::PEER_ALREADY_ENABLED);
    }
    peers.push(peer);
    Ok(())
}

const STACK: i32 = 0;
const HEAP: i32 = 2;

fn limit(state: &mut DoubleState, limit: i32) -> CallResult<usize> {
    let device = state.current()?;
    match limit {
        STACK => Ok(state.devices[device].stack.unwrap_or(1 << 10)),
        HEAP => Ok(8 << 20),
        _ => Err(state::INVALID_VALUE),
    }
}

fn set_limit(state: &mut DoubleState, limit: i32, value: usize) -> CallResult {
    let device = state.current()?;
    if state::is_set("DOUBLE_LOG") {
        eprintln!("limit {limit} {value}");
    }
    match limit {
        STACK if value < 128 << 10 => give(&mut state.devices[device].stack, Some(value)),
        HEAP if !state.has_run_a_kernel => Ok(()),
        _ => Err(state::INVALID_VALUE),
    }
}

fn load(
    call: &str,
    module: &mut usize,
    code: *const u8,
    options: &[i32],
    values: &[usize],
) -> CallResult {
    const LOG_OPTIONS: [i32; 2] = [5, 6];
    // SAFETY: the caller of the driver gave a whole image.
    let loaded = unsafe { modules::load(call, code) };
    if loaded == Err(state::INVALID_PTX) && options == LOG_OPTIONS {
        write_text(values[0] as *mut u8, values[1], "ptxas fatal: Unsupported .version")?;
    }
    give(module, loaded?)
}

/// Where each parameter starts, when they are laid out in one buffer.
pub fn offsets(sizes: &[usize]) -> impl Iterator<Item = usize> {
    sizes.iter().scan(0, |end: &mut usize, &size| {
        let start: usize = end.next_multiple_of(size.clamp(1, 8));
        *end = start + size;
        Some(start)
    })
}

fn array<'a, T>(start: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller of the driver gave this many.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count as usize) } }
}

export! {
    cuInit | hipInit (flags: u32) locked |it| it.init(flags);
    cuDriverGetVersion (version: &mut i32) locked |_| give(version, setting("DOUBLE_VERSION").unwrap_or(12_090));
    hipRuntimeGetVersion (version: &mut i32) locked |_| give(version, setting("DOUBLE_VERSION").unwrap_or(70_051_831));
    cuDeviceGetCount | hipGetDeviceCount (count: &mut i32) locked |it| give(count, it.devices.len() as i32);
    cuDeviceGet | hipDeviceGet (device: &mut i32, index: i32) locked |it| {
        it.device(index);
        give(device, index)
    };
    cuDeviceGetName | hipDeviceGetName (name: *mut u8, room: i32, device: i32) locked |it| {
        write_text(name, room as usize, &format!("Double {}", it.device(device).physical))
    };
    cuDeviceTotalMem_v2 | cuDeviceTotalMem | hipDeviceTotalMem (bytes: &mut usize, _device: i32) locked |_| give(bytes, capacity());
    cuDeviceGetAttribute | hipDeviceGetAttribute (value: &mut u32, attribute: i32, device: i32) locked |it| {
        give(value, it.attribute(attribute, device)?)
    };
    hipGetDevicePropertiesR0600 (properties: &mut [u8; 1472], device: i32) locked |it| {
        properties.fill(b'?');
        write_text(properties[1160..].as_mut_ptr(), 256, &it.device(device).arch)
    };

    cuDevicePrimaryCtxRetain | hipDevicePrimaryCtxRetain (context: &mut usize, device: i32) locked |it| {
        it.device(device).is_retained = true;
        give(context, DoubleState::context_of(device as usize))
    };
    cuCtxGetCurrent (context: &mut usize) locked |_| give(context, CURRENT.get().map_or(0, DoubleState::context_of));
    cuCtxSetCurrent (context: usize) locked |it| {
        CURRENT.set((context != 0).then(|| it.device_of(context)));
        Ok(())
    };
    hipGetDevice (device: &mut i32) locked |_| give(device, CURRENT.get().unwrap_or(0) as i32);
    hipSetDevice (device: i32) locked |it| {
        it.device(device);
        CURRENT.set(Some(device as usize));
        Ok(())
    };
    cuCtxSetLimit | hipDeviceSetLimit (limit: i32, value: usize) locked |it| set_limit(it, limit, value);
    cuCtxGetLimit | hipDeviceGetLimit (value: &mut usize, which: i32) locked |it| give(value, limit(it, which)?);
    cuCtxSynchronize | hipDeviceSynchronize () locked |it| it.run_all().and(it.outcome());
    cuDeviceCanAccessPeer | hipDeviceCanAccessPeer (can: &mut i32, device: i32, peer: i32) locked |it| {
        give(can, (device != peer && it.device(device).arch.clone() == it.device(peer).arch).into())
    };
    cuCtxEnablePeerAccess (peer: usize, flags: u32) locked |it| enable_peer(it, it.device_of(peer), flags);
    hipDeviceEnablePeerAccess (peer: i32, flags: u32) locked |it| enable_peer(it, peer as usize, flags);

    cuModuleLoadDataEx | hipModuleLoadDataEx
        (module: &mut usize, code: *const u8, count: u32, options: *const i32, values: *const usize)
        unlocked |call| load(call, module, code, array(options, count), array(values, count));
    cuModuleUnload | hipModuleUnload (module: usize) unlocked |call| modules::unload(call, module);
    cuModuleGetFunction | hipModuleGetFunction (function: &mut usize, module: usize, name: *const c_char)
        locked |it| give(function, it.find_function(module, text(name))?);
    cuModuleGetGlobal_v2 | hipModuleGetGlobal
        (address: &mut usize, size: &mut usize, module: usize, name: *const c_char)
        locked |it| it.global(module, text(name)).map(|found| (*address, *size) = found);
    cuFuncGetAttribute | hipFuncGetAttribute (value: &mut u32, attribute: i32, function: usize) locked |it| {
        give(value, *[it.function(function)?.max_threads, 0].get(attribute as usize).ok_or(state::INVALID_VALUE)?)
    };
    cuFuncSetAttribute (function: usize, attribute: i32, value: u32) locked |it| {
        require(attribute == 8 && value <= MAX_SHARED_BYTES, "dynamic shared memory is within the limit");
        give(&mut it.function(function)?.allowed_shared_bytes, value)
    };
    cuFuncGetParamInfo (function: usize, index: usize, offset: &mut usize, size: &mut usize) locked |it| {
        let sizes: &[usize] = &it.function(function)?.parameter_sizes;
        *offset = offsets(sizes).nth(index).ok_or(state::INVALID_VALUE)?;
        give(size, sizes[index])
    };

    cuMemAlloc_v2 | hipMalloc (address: &mut usize, size: usize) locked |it| {
        let device = it.current()?;
        give(address, it.memory.allocate(size, AllocationKind::Device(device))?)
    };
    cuMemAllocManaged | hipMallocManaged (address: &mut usize, size: usize, flags: u32) locked |it| {
        require(flags == 1, "managed memory is attached to every stream");
        give(address, it.current().and_then(|_| it.memory.allocate(size, AllocationKind::Managed))?)
    };
    cuMemHostAlloc | hipHostMalloc (address: &mut usize, size: usize, flags: u32) locked |it| {
        require(flags & 3 == 3, "pinned memory is portable and mapped");
        give(address, it.current().and_then(|_| it.memory.allocate(size, AllocationKind::Pinned))?)
    };
    cuMemFree_v2 | hipFree (address: usize) locked |it| it.free(address, false);
    cuMemFreeHost | hipHostFree (address: usize) locked |it| it.free(address, true);

    cuStreamCreate | hipStreamCreateWithFlags (stream: &mut usize, flags: u32) locked |it| {
        give(stream, it.create_stream(flags)?)
    };
    cuStreamDestroy_v2 | hipStreamDestroy (stream: usize) locked |it| it.destroy_stream(stream);
    cuStreamSynchronize | hipStreamSynchronize (stream: usize) unlocked |call| streams::wait(call, stream);
    cuStreamQuery | hipStreamQuery (stream: usize) locked |it| it.query(stream);
    cuMemcpyHtoDAsync_v2 | hipMemcpyHtoDAsync (to: usize, from: usize, size: usize, stream: usize)
        locked |it| it.queue_copy([(to, Some(it.current()?)), (from, None)], size, stream);
    cuMemcpyDtoHAsync_v2 | hipMemcpyDtoHAsync (to: usize, from: usize, size: usize, stream: usize)
        locked |it| it.queue_copy([(to, None), (from, Some(it.current()?))], size, stream);
    cuMemcpyDtoDAsync_v2 | hipMemcpyDtoDAsync (to: usize, from: usize, size: usize, stream: usize)
        locked |it| it.queue_copy([(to, Some(it.current()?)), (from, Some(it.current()?))], size, stream);
    cuMemsetD8Async | hipMemsetD8Async (to: usize, value: u8, size: usize, stream: usize)
        locked |it| it.queue_fill(to, value, size, stream);
    cuEventCreate | hipEventCreateWithFlags (event: &mut usize, _flags: u32) locked |it| {
        give(event, it.create_event()?)
    };
    cuEventDestroy_v2 | cuEventDestroy | hipEventDestroy (event: usize) locked |it| it.destroy_event(event);
    cuEventRecord | hipEventRecord (event: usize, stream: usize) locked |it| it.queue_event(event, stream);
    cuEventElapsedTime | hipEventElapsedTime (milliseconds: &mut f32, from: usize, to: usize) locked |it| {
        give(milliseconds, it.time_events(from, to)?)
    };
    cuMemcpyPeerAsync (to: usize, to_context: usize, from: usize, from_context: usize, size: usize, stream: usize)
        locked |it| {
            let ends = [(to, Some(it.device_of(to_context))), (from, Some(it.device_of(from_context)))];
            it.queue_copy(ends, size, stream)
        };
    hipMemcpyPeerAsync (to: usize, to_device: i32, from: usize, from_device: i32, size: usize, stream: usize)
        locked |it| it.queue_copy([(to, Some(to_device as usize)), (from, Some(from_device as usize))], size, stream);
    cuLaunchKernel | hipModuleLaunchKernel (
        function: usize, bx: u32, by: u32, bz: u32, tx: u32, ty: u32, tz: u32, shared: u32,
        stream: usize, parameters: *const *const u8, extra: usize
    ) locked |it| {
        require(extra == 0 || parameters.is_null(), "parameters are passed in one way");
        // SAFETY: the caller of the driver gave a value for each parameter.
        unsafe {
            let unpacked = crate::for_llvm::unpack(extra, &it.function(function)?.parameter_sizes);
            let parameters = if extra == 0 { parameters } else { unpacked.as_ptr() };
            it.queue_kernel(function, [[bx, by, bz], [tx, ty, tz]], shared, stream, parameters)
        }
    };
}

/// CUDA's name for an error, HIP's, and its text.
fn words(code: i32) -> [&'static CStr; 3] {
    match code {
        state::INVALID_VALUE => {
            [c"CUDA_ERROR_INVALID_VALUE", c"hipErrorInvalidValue", c"invalid argument"]
        }
        state::OUT_OF_MEMORY => {
            [c"CUDA_ERROR_OUT_OF_MEMORY", c"hipErrorOutOfMemory", c"out of memory"]
        }
        state::DEINITIALIZED => {
            [c"CUDA_ERROR_DEINITIALIZED", c"hipErrorDeinitialized", c"driver shutting down"]
        }
        state::NO_DEVICE => {
            [c"CUDA_ERROR_NO_DEVICE", c"hipErrorNoDevice", c"no device is detected"]
        }
        state::NO_BINARY_FOR_GPU => {
            [c"CUDA_ERROR_NO_BINARY_FOR_GPU", c"hipErrorNoBinaryForGpu", c"no kernel image"]
        }
        state::INVALID_PTX => {
            [c"CUDA_ERROR_INVALID_PTX", c"hipErrorInvalidKernelFile", c"compilation failed"]
        }
        state::ILLEGAL_ADDRESS => {
            [c"CUDA_ERROR_ILLEGAL_ADDRESS", c"hipErrorIllegalAddress", c"illegal memory access"]
        }
        state::LAUNCH_FAILED => {
            [c"CUDA_ERROR_LAUNCH_FAILED", c"hipErrorLaunchFailure", c"unspecified launch failure"]
        }
        _ => [c"CUDA_ERROR_UNKNOWN", c"hipErrorUnknown", c"unknown error"],
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: i32, name: &mut *const c_char) -> i32 {
    *name = words(code)[0].as_ptr();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: i32, text: &mut *const c_char) -> i32 {
    *text = words(code)[2].as_ptr();
    0
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: i32) -> *const c_char {
    words(code)[1].as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorString(code: i32) -> *const c_char {
    words(code)[2].as_ptr()
}

/// How many streams, modules and blocks are live.
#[unsafe(no_mangle)]
extern "C" fn double_live() -> usize {
    state::state().live()
}
