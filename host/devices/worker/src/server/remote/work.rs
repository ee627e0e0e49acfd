//! The requests that stream data: a region's work, and copies between ranks.

use offramp_plugin::Failure;

use crate::protocol::{DeviceBytes, MAX_COPY, Undelivered, Work};
use crate::server::images::{self, ImageUse};
use crate::server::memory::{HeldMemory, ServedDevice, sized};
use crate::server::session::Session;
use crate::server::{crashes, kernels};
use crate::transport::mpi::PeerEnd;

/// Why a request was not done.
pub(super) enum Setback {
    /// The host is told, and the server goes on.
    Refused(Failure),
    /// The server cannot go on.
    Broken(Undelivered),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure)
    }
}

impl From<Undelivered> for Setback {
    fn from(why: Undelivered) -> Self {
        Self::Broken(why)
    }
}

/// The data that comes after a request, and that goes before its reply.
pub(super) trait Streams {
    fn receive(&mut self, chunk: &mut [u8]) -> Result<(), Undelivered>;
    /// Lets other requests in.
    fn end_receiving(&mut self);
    fn send(&mut self, chunk: &[u8]) -> Result<(), Undelivered>;
}

/// What a thread that answers requests keeps between them.
pub struct Executor {
    /// Tells it from the others, for a crash report.
    pub(super) index: usize,
    pub(super) message: Vec<u8>,
    staging: Vec<u8>,
    results: Vec<u8>,
}

impl Executor {
    pub fn new(index: usize) -> Self {
        Self { index, message: Vec::new(), staging: Vec::new(), results: Vec::new() }
    }

    /// Gives the bytes of the inline reads.
    ///
    /// # Safety
    /// The kernel is run.
    pub(super) unsafe fn work(
        &mut self,
        (session, device): (&Session, &ServedDevice),
        work: &Work,
        streams: &mut impl Streams,
    ) -> Result<Vec<u8>, Setback> {
        let inline_len = |extents: &[DeviceBytes]| -> usize {
            extents.iter().filter(|it| it.is_inline()).map(|it| it.len).sum()
        };
        if inline_len(&work.writes) != work.inline.len() || inline_len(&work.reads) > MAX_COPY {
            return Err(Failure::new("a request's inline copies have the wrong length").into());
        }
        let kernel: Option<usize> = work.call.as_ref().map(|call| call.kernel);
        let _used: Option<ImageUse> =
            kernel.map(|kernel| images::use_kernel(device.index(), kernel)).transpose()?;

        // All that follows the last streamed write shares a queue with the kernel.
        let streamed =
            work.writes.iter().rposition(|it| !it.is_inline()).map_or(0, |last| last + 1);
        let mut inline: &[u8] = &work.inline;
        self.write_streamed(device, &work.writes[..streamed], &mut inline, streams)?;
        streams.end_receiving();

        let results: &mut [u8] = sized(&mut self.results, inline_len(&work.reads));
        crashes::running(self.index, kernel.unwrap_or(0));
        // SAFETY: the caller vouches for the kernel, and both buffers outlast the queue.
        let ran: Result<(), Failure> = device.with_queue(|queue| unsafe {
            let held: HeldMemory<'_> = device.hold();
            for write in &work.writes[streamed..] {
                held.write(
                    write.address,
                    inline.split_off(..write.len).unwrap_or_default(),
                    queue,
                )?;
            }
            drop(held);

            if let Some(call) = &work.call {
                kernels::start(session.backend(), device.index(), call, queue)?;
            }

            let (held, mut rest): (HeldMemory<'_>, &mut [u8]) = (device.hold(), &mut *results);
            work.reads.iter().filter(|it| it.is_inline()).try_for_each(|read| {
                held.read(rest.split_off_mut(..read.len).unwrap_or_default(), read.address, queue)
            })
        });
        crashes::running(self.index, 0);
        ran?;

        for chunk in work.reads.iter().filter(|it| !it.is_inline()).flat_map(|it| it.chunks()) {
            device.drain(chunk, &mut self.staging, |it| streams.send(it).map_err(Setback::from))?;
        }
        Ok(results.into())
    }

    fn write_streamed(
        &mut self,
        device: &ServedDevice,
        writes: &[DeviceBytes],
        inline: &mut &[u8],
        streams: &mut impl Streams,
    ) -> Result<(), Setback> {
        for chunk in writes.iter().flat_map(|it| it.chunks().map(|chunk| (it.is_inline(), chunk))) {
            match chunk {
                (true, DeviceBytes { address, len }) => {
                    let bytes: &[u8] = inline.split_off(..len).unwrap_or_default();
                    // SAFETY: the bytes outlast the queue.
                    device.with_queue(|it| unsafe { device.hold().write(address, bytes, it) })?
                }
                (false, chunk) => device.fill(chunk, &mut self.staging, |bytes| {
                    streams.receive(bytes).map_err(Setback::from)
                })?,
            }
        }
        Ok(())
    }

    /// A sender that fails says so with an empty message.
    pub(super) fn send_to_peer(
        &mut self,
        device: &ServedDevice,
        extent: DeviceBytes,
        mut peer: PeerEnd,
    ) -> Result<(), Setback> {
        let sent = extent.chunks().try_for_each(|chunk| {
            device.drain(chunk, &mut self.staging, |it| peer.send(it).map_err(Setback::from))
        });
        if let Err(Setback::Refused(_)) = sent {
            peer.send(&[])?;
        }
        sent
    }

    /// A receiver that fails takes the rest all the same, or the sender would wait.
    pub(super) fn receive_from_peer(
        &mut self,
        device: &ServedDevice,
        extent: DeviceBytes,
        mut peer: PeerEnd,
    ) -> Result<(), Setback> {
        let mut outcome: Result<(), Setback> = Ok(());
        for chunk in extent.chunks() {
            let mut received: Option<usize> = None;
            let mut receive = |bytes: &mut [u8]| match *received.insert(peer.receive(bytes)?) {
                len if len == chunk.len => Ok(()),
                _ => Err(Setback::from(Failure::new("the other rank has not sent it all"))),
            };
            outcome = outcome.and_then(|()| device.fill(chunk, &mut self.staging, &mut receive));

            let len: usize = match (&outcome, received) {
                (Err(Setback::Broken(_)), _) => break,
                (_, Some(len)) => len,
                (_, None) => peer.receive(sized(&mut self.staging, chunk.len))?,
            };
            if len != chunk.len {
                break;
            }
        }
        outcome
    }
}
