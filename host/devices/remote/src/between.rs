//! Copying from one remote device to another, by the shortest way that there is.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use offramp_plugin::Failure;
use offramp_worker::protocol::{DeviceBytes, Peer, WorkerRequest};
use offramp_worker::transport::mpi::PEER_COPIES;

use crate::carrier::Carrier;
use crate::device::RemoteDevice;
use crate::link::Ticket;
use crate::queue::RemoteQueue;

/// Ranks wait for each other this much longer than the program does, so that its error comes first.
const PEERS_EXTRA_SECONDS: u32 = 5;

/// A device, and some of its memory.
pub(crate) type End<'a> = (&'a RemoteDevice, DeviceBytes);

pub(crate) fn copy(target: End<'_>, source: End<'_>, patience: Duration) -> Result<(), Failure> {
    match (target.0.link.carrier(), source.0.link.carrier()) {
        _ if target.0.server == source.0.server => {
            let request = WorkerRequest::Copy {
                to: target.1.address,
                from: source.1,
                source: source.0.position,
            };
            target.0.ask(&request).map(drop)
        }
        (&Carrier::Rank(to), &Carrier::Rank(from)) => {
            directly((to, target), (from, source), patience)
        }
        _ => through_host(target, source),
    }
}

fn directly(
    (to_rank, (target, to)): (u32, End<'_>),
    (from_rank, (source, from)): (u32, End<'_>),
    patience: Duration,
) -> Result<(), Failure> {
    static COPIES: AtomicU32 = AtomicU32::new(0);
    let copy = (COPIES.fetch_add(1, Ordering::Relaxed) % u32::from(PEER_COPIES)) as u16;
    let patience_seconds: u32 = (patience.as_secs() as u32).saturating_add(PEERS_EXTRA_SECONDS);
    let peer = |rank: u32| Peer { rank, copy, patience_seconds };

    let sending: Ticket =
        source.link.post(source.position, &WorkerRequest::SendToPeer(from, peer(to_rank)))?;
    let receiving: Ticket =
        target.link.post(target.position, &WorkerRequest::ReceiveFromPeer(to, peer(from_rank)))?;

    // If either stalls the other waits too, but shows signs of life. So both must be watched.
    let began = Instant::now();
    while !(source.link.has_reply(&sending) || target.link.has_reply(&receiving)) {
        let nap: Duration = (began.elapsed() / 16).min(Duration::from_millis(1));
        if nap > Duration::from_micros(5) {
            std::thread::sleep(nap);
        }
    }
    if target.link.is_lost() {
        return target.link.collect(receiving).map(drop);
    }
    source.link.collect(sending).and(target.link.collect(receiving)).map(drop)
}

fn through_host((target, to): End<'_>, (source, from): End<'_>) -> Result<(), Failure> {
    let (mut staging, mut queue): (Vec<u8>, RemoteQueue) = Default::default();
    from.chunks().zip(to.chunks()).try_for_each(|(from, to)| {
        staging.resize(from.len, 0);
        let host: usize = staging.as_mut_ptr().expose_provenance();
        // SAFETY: the staging buffer is as long as the chunk, and each copy is finished at once.
        unsafe {
            queue.read(source.target(), host, from)?;
            queue.finish(source.target())?;
            queue.write(target.target(), to, host)?;
            queue.finish(target.target())
        }
    })
}
