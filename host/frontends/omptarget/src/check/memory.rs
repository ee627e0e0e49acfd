//! The bytes that the checker looks at.

use std::borrow::Cow;
use std::ops::Range;

use offramp_core::HostAddr;
use offramp_core::check;
use offramp_isolation::Device;

use super::host_faults;

#[derive(Clone, Copy)]
pub(super) struct Memory(pub(super) &'static Device);

impl check::Memory for Memory {
    #[inline]
    fn device(&self, range: Range<usize>) -> Option<Cow<'_, [u8]>> {
        if let Some(view) = self.0.view(range.start, range.len()) {
            // SAFETY: the view has that many bytes, and stays mapped. If another thread's kernel
            // changes them meanwhile, only a comparison's answer can be wrong.
            return Some(Cow::Borrowed(unsafe { std::slice::from_raw_parts(view, range.len()) }));
        }
        let mut bytes: Vec<u8> = vec![0; range.len()];
        // SAFETY: the buffer is that long.
        unsafe { self.0.read(bytes.as_mut_ptr(), range.start, range.len()) }.ok()?;
        Some(Cow::Owned(bytes))
    }

    fn paint(&self, range: Range<usize>, paint: &dyn Fn(&mut [u8])) {
        if let Some(view) = self.0.view(range.start, range.len()) {
            // SAFETY: the view has that many bytes, which are new or outside what a kernel may use.
            paint(unsafe { std::slice::from_raw_parts_mut(view, range.len()) });
        }
    }

    #[inline]
    fn host_differs(&self, host: HostAddr, bytes: &[u8]) -> bool {
        host_faults::differs_if_readable(host, bytes)
    }
}

/// Whether the host has memory at `address`.
pub(super) fn is_host_memory(address: usize) -> bool {
    let page = std::ptr::without_provenance_mut(address - address % offramp_isolation::PAGE);
    // SAFETY: the call takes any address, and with this flag changes nothing.
    unsafe { libc::msync(page, 1, libc::MS_ASYNC) == 0 }
}
