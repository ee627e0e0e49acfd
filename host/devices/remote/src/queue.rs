//! A queue's work, gathered so that a whole region takes one round trip.
//!
//! Nothing is sent until the queue is waited for or asked about, or until the next piece of work cannot
//! join the same request.

use std::borrow::Cow;
use std::ptr;

use offramp_plugin::Failure;
use offramp_worker::protocol::{Answer, DeviceBytes, KernelCall, MAX_COPY, Work, WorkerRequest};

use crate::link::{Link, Streamed, Ticket};

/// A request that has this many bytes inline, or copies, is sent before more is added.
const MAX_INLINE: usize = MAX_COPY / 4;
const MAX_COPIES: usize = 1 << 14;

/// A device as its link knows it.
pub(crate) type Target<'a> = (&'a Link, u16);

#[derive(Default)]
pub(crate) struct RemoteQueue {
    work: Work,
    streamed: Streamed,
    /// Where the inline reads go in the host's memory, and their total length.
    inline_reads: Vec<DeviceBytes>,
    inline_len: usize,
    posted: Option<Result<Ticket, Failure>>,
}

/// Every `unsafe` function here needs the host's memory to stay valid until [`RemoteQueue::finish`].
impl RemoteQueue {
    fn has_launched(&self) -> bool {
        self.work.call.is_some() || !self.work.reads.is_empty()
    }

    /// Finishes what is there, unless the next piece `can_join` it.
    fn make_room(&mut self, target: Target<'_>, can_join: bool) -> Result<(), Failure> {
        let Work { writes, inline, reads, .. } = &self.work;
        let is_full: bool = inline.len().max(self.inline_len) >= MAX_INLINE
            || writes.len() + reads.len() >= MAX_COPIES;
        if is_full || !can_join || self.posted.is_some() { self.finish(target) } else { Ok(()) }
    }

    pub(crate) unsafe fn write(
        &mut self,
        target: Target<'_>,
        to: DeviceBytes,
        from: usize,
    ) -> Result<(), Failure> {
        self.make_room(target, !self.has_launched())?;
        self.work.writes.push(to);
        if to.is_inline() {
            // SAFETY: the caller vouches for the source.
            let bytes =
                unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(from), to.len) };
            self.work.inline.extend_from_slice(bytes);
        } else {
            self.streamed.sources.extend(DeviceBytes { address: from, ..to }.chunks());
        }
        Ok(())
    }

    pub(crate) fn launch(&mut self, target: Target<'_>, call: KernelCall) -> Result<(), Failure> {
        self.make_room(target, !self.has_launched())?;
        self.work.call = Some(call);
        Ok(())
    }

    pub(crate) unsafe fn read(
        &mut self,
        target: Target<'_>,
        to: usize,
        from: DeviceBytes,
    ) -> Result<(), Failure> {
        self.make_room(target, true)?;
        self.work.reads.push(from);
        let destination = DeviceBytes { address: to, ..from };
        if from.is_inline() {
            self.inline_reads.push(destination);
            self.inline_len += from.len;
        } else {
            self.streamed.destinations.extend(destination.chunks());
        }
        Ok(())
    }

    fn post(&mut self, (link, device): Target<'_>) {
        if self.posted.is_none() && (self.has_launched() || !self.work.writes.is_empty()) {
            let request = WorkerRequest::Work(Cow::Borrowed(&self.work));
            // SAFETY: whoever added each copy vouched for its memory.
            self.posted = Some(unsafe { link.post_streamed(device, &request, &mut self.streamed) });
        }
    }

    /// Sends the work, and says whether [`RemoteQueue::finish`] would return at once.
    pub(crate) fn is_finished(&mut self, target: Target<'_>) -> bool {
        self.post(target);
        self.posted.iter().flatten().all(|ticket| target.0.has_reply(ticket))
    }

    /// Sends the work and waits for it. The queue is empty afterwards, even if that fails.
    pub(crate) fn finish(&mut self, target @ (link, _): Target<'_>) -> Result<(), Failure> {
        self.post(target);
        let Some(posted) = self.posted.take() else { return Ok(()) };
        let finished = posted.and_then(|ticket| match link.collect(ticket)? {
            Answer::Bytes(bytes) if bytes.len() == self.inline_len => {
                let mut source: *const u8 = bytes.as_ptr();
                for &DeviceBytes { address, len } in &self.inline_reads {
                    // SAFETY: whoever added the read vouched for its memory, and the lengths add up.
                    unsafe {
                        ptr::with_exposed_provenance_mut::<u8>(address).copy_from(source, len);
                        source = source.add(len);
                    }
                }
                Ok(())
            }
            _ => Err(link.unexpected()),
        });

        // The buffers keep their room for the next region.
        let Work { writes, inline, call, reads } = &mut self.work;
        [writes, reads, &mut self.inline_reads, &mut self.streamed.sources]
            .into_iter()
            .for_each(Vec::clear);
        inline.clear();
        self.streamed.destinations.clear();
        (*call, self.inline_len) = (None, 0);
        finished
    }
}
