//! Offramp's kernel between two of cudarc's copies, on cudarc's memory and on one stream.

use std::error::Error;
use std::ptr;

use algorithms::softmax;
use cudarc::driver::{CudaContext, CudaSlice, DevicePtrMut};
use offramp::{Grid, Runtime};

fn main() -> Result<(), Box<dyn Error>> {
    let device = Runtime::with_plugins(&["cuda"]).best_device()?;
    let stream = device.stream();
    let raw = stream.raw()?.ok_or("the device is not a local GPU")?;

    // Both use the device's primary context.
    let context = CudaContext::new(raw.device as usize)?;
    // SAFETY: there is only the one stream, so cudarc has nothing to order. That is this context's, and
    // is dropped last.
    let theirs = unsafe {
        context.disable_event_tracking();
        context.wrap_borrowed_stream(raw.stream.cast())
    };

    let input: [f32; 4] = [7.0, 7.0, 0.0, 3.0_f32.ln()];
    let mut memory: CudaSlice<f32> = theirs.clone_htod(&input)?;
    let start: *mut f32 =
        ptr::with_exposed_provenance_mut(memory.device_ptr_mut(&theirs).0 as usize);
    // SAFETY: the memory outlives the buffer, and all work on either goes on the one stream.
    let mut matrix = unsafe { device.buffer_from_raw(start, input.len()) }?;

    stream.launch(Grid::new(1, 2), softmax::by_threads(matrix.slice_mut(..).shaped([2, 2])?))?;
    let mut found: [f32; 4] = [0.0; 4];
    theirs.memcpy_dtoh(&memory, &mut found)?;
    stream.synchronize()?;

    if !found.iter().zip([0.5, 0.5, 0.25, 0.75]).all(|(found, exact)| (found - exact).abs() < 1e-6)
    {
        return Err(format!("the softmax is not {found:?}").into());
    }
    println!("ok on {}", device.plugin());
    Ok(())
}
