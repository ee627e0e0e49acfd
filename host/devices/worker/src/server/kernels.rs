//! Starting a kernel that a request names, and the threads that do so.

use std::cell::Cell;

use offramp_plugin::Failure;
use offramp_plugin::table::{Convention, Launch, Queue, Shape, VALUE_IS_FLOAT};
use offramp_runtime::internal::Backend;
use offramp_system::{libomp, process};

use super::crashes;
use crate::protocol::KernelCall;

/// Starts a thread that can run kernels, or else ends the process.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) {
    // A kernel gets as much stack as it would on the program's main thread.
    let stack_size = process::stack_size_limit().clamp(8 << 20, 1 << 30) as usize;
    let spawned = std::thread::Builder::new().stack_size(stack_size).spawn(|| {
        crashes::add_signal_stack();
        work();
    });
    if let Err(why) = spawned {
        eprintln!("offramp-worker: error: cannot start a thread for a kernel: {why}");
        process::exit_at_once(2);
    }
}

/// # Safety
/// The kernel must be loaded on the device and take its parameters, and the queue must be the device's.
pub(super) unsafe fn start(
    backend: &dyn Backend,
    device: i32,
    call: &KernelCall,
    queue: &mut Queue,
) -> Result<(), Failure> {
    let relocated: Vec<usize>;
    let mut parameters: &[usize] = &call.parameters;
    if call.shape.convention == Convention::Values {
        relocated = relocate(call)?;
        parameters = &relocated;
    }

    limit_threads(&call.shape);
    let launch = Launch { parameters: parameters.into(), shape: call.shape };
    // SAFETY: the caller's promise, and each value is as long as its parameter says.
    unsafe { backend.launch(device, call.kernel, &launch, queue) }
}

/// The parameters of a call that passes values, with the addresses that those have here.
fn relocate(call: &KernelCall) -> Result<Vec<usize>, Failure> {
    let traits: &[usize] = call.parameters.get(call.values.len()..).unwrap_or_default();
    if !traits.iter().map(|it| it % VALUE_IS_FLOAT).eq(call.values.iter().map(|it| it.len())) {
        return Err(Failure::new("a launch's values do not have the sizes that it gives"));
    }
    let addresses = call.values.iter().map(|value| value.as_ptr().expose_provenance());
    Ok(addresses.chain(traits.iter().copied()).collect())
}

/// clang sets the `thread_limit` of a region with no teams on the launching thread, which is not here.
fn limit_threads(shape: &Shape) {
    thread_local! {
        static LIMIT: Cell<u32> = const { Cell::new(0) };
    }
    let limit: u32 = if shape.has_teams == 0 { shape.threads[0] } else { 0 };
    if (LIMIT.replace(limit) != 0 || limit != 0)
        && let Some(libomp) = libomp::find()
    {
        libomp.limit_threads(limit);
    }
}
