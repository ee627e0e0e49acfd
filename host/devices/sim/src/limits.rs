//! Refusing the launches that a real GPU would, and naming a stack that would overflow there.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use offramp_core::image::gpu::max_block_threads;
use offramp_gpu::LaunchGrid;
use offramp_jit::Jit;
use offramp_plugin::table::Load;
use offramp_plugin::{Failure, Fault, FaultKind};

/// A block of this size has room for the most registers that a thread can have.
const ALWAYS_FITS: u32 = 256;

/// An image's bitcode and its providers', from which its real code can be made.
pub(crate) struct Bitcode {
    jit: &'static Jit,
    images: Vec<Vec<u8>>,
}

impl Bitcode {
    pub(crate) fn of(jit: &'static Jit, load: &Load<'_>) -> Self {
        let images = [load.image].into_iter().chain(load.providers.get().iter().copied());
        Self { jit, images: images.map(|image| image.bytes.get().into()).collect() }
    }
}

/// What one kernel's GPU would hold it to.
pub(crate) struct HardwareLimits {
    /// The address of the kernel's word with [`SHARED_ROOM_PREFIX`](offramp_jit::simulated::SHARED_ROOM_PREFIX).
    pub(crate) shared_room: Option<usize>,
    /// The address of the image's [`STACK_RECORD`](offramp_jit::simulated::STACK_RECORD).
    pub(crate) stack: Option<usize>,
    /// An OpenMP region has none, since a GPU's plugin makes its blocks smaller instead.
    pub(crate) bitcode: Option<Arc<Bitcode>>,
    pub(crate) registers: OnceLock<Option<u32>>,
}

impl HardwareLimits {
    fn stack_record(&self) -> Option<&[AtomicU32; 2]> {
        // SAFETY: the JIT gives the variable this type, and the kernel's image is loaded.
        self.stack.map(|at| unsafe { &*ptr::with_exposed_provenance(at) })
    }

    /// Fails unless the GPU would start the kernel. `stack` is the size that the user has chosen.
    pub(crate) fn admit(
        &self,
        kernel: &str,
        grid: &LaunchGrid,
        shared: u32,
        stack: Option<usize>,
    ) -> Result<(), Failure> {
        // SAFETY: the JIT gives the variable this type, and the kernel's image is loaded.
        let room = self.shared_room.map(|at| unsafe { *ptr::with_exposed_provenance::<u64>(at) });
        if let Some(room) = room.filter(|&room| u64::from(shared) > room) {
            return Err(Failure::new(format_args!(
                "a block has at most {room} bytes of dynamic shared memory, not {shared}"
            )));
        }

        let threads: u32 = grid.threads.iter().product();
        if let Some(Bitcode { jit, images }) =
            self.bitcode.as_deref().filter(|_| threads > ALWAYS_FITS)
            && let Some(registers) = *self.registers.get_or_init(|| jit.registers(images, kernel))
            && let most = max_block_threads(registers)
            && threads > most
        {
            return Err(Failure::new(format_args!(
                "each thread needs {registers} registers on NVIDIA, so a block has at most {most} \
                 threads, not {threads}"
            )));
        }

        if let Some(([limit, _], chosen)) = self.stack_record().zip(stack) {
            limit.store(chosen as u32, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The fault of the thread with this name, told anew if it trapped for want of stack.
    pub(crate) fn explain(&self, thread: &str, fault: Fault) -> Fault {
        let Some([limit, _]) =
            self.stack_record().filter(|[_, flag]| flag.swap(0, Ordering::Relaxed) != 0)
        else {
            return fault;
        };
        let place = fault.place.as_ref().map(|it| format!(", at {}:{}", it.file, it.line));
        let report = format!(
            "{thread} overflowed its stack{}; a GPU gives it {} bytes, unless LIBOMPTARGET_STACK_SIZE is larger",
            place.unwrap_or_default(),
            limit.load(Ordering::Relaxed)
        );
        let told = Fault::new(FaultKind::StackOverflow, report);
        Fault { place: fault.place, team: fault.team, thread: fault.thread, ..told }
    }
}
