//! The bytes that the checker looks at.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use offramp_core::HostAddr;
use offramp_core::check;
use offramp_system::arch;
use offramp_worker::WorkerDevice;

use crate::exact::Space;

#[derive(Clone)]
pub(crate) enum CheckedMemory {
    Worker(Arc<WorkerDevice>),
    Simulated(Space),
}

impl CheckedMemory {
    pub(crate) fn worker(&self) -> &WorkerDevice {
        match self {
            Self::Worker(worker) => worker,
            Self::Simulated(_) => unreachable!("only a worker's device is sampled"),
        }
    }
}

impl check::Memory for CheckedMemory {
    #[inline]
    fn device(&self, range: Range<usize>) -> Option<Cow<'_, [u8]>> {
        let view: Option<*mut u8> = match self {
            Self::Worker(worker) => worker.view(range.start, range.len()),
            Self::Simulated(space) => {
                Some(ptr::with_exposed_provenance_mut(space.resolve(range.start)))
            }
        };
        if let Some(view) = view {
            // SAFETY: the view has that many bytes, and stays mapped. If another thread's kernel
            // changes them meanwhile, only a comparison's answer can be wrong.
            return Some(Cow::Borrowed(unsafe { slice::from_raw_parts(view, range.len()) }));
        }

        let mut bytes: Vec<u8> = vec![0; range.len()];
        // SAFETY: the buffer is that long.
        unsafe { self.worker().read(bytes.as_mut_ptr(), range.start, range.len()) }.ok()?;
        Some(Cow::Owned(bytes))
    }

    fn paint(&self, range: Range<usize>, paint: &dyn Fn(&mut [u8])) {
        if let Self::Worker(worker) = self
            && let Some(view) = worker.view(range.start, range.len())
        {
            // SAFETY: the view has that many bytes, which are new or outside what a kernel may use.
            paint(unsafe { slice::from_raw_parts_mut(view, range.len()) });
        }
    }

    #[inline]
    fn host_differs(&self, host: HostAddr, bytes: &[u8]) -> bool {
        // A program may free what it has left mapped, so a fault here is no error.
        // SAFETY: the checker's handler, which recovers from it, is installed as a device starts.
        unsafe { arch::differs_if_readable(host.0, bytes) }
    }

    fn read_host(&self, host: HostAddr, bytes: &mut [u8]) -> bool {
        // SAFETY: as above.
        unsafe { arch::copy_if_readable(host.0, bytes) }
    }
}
