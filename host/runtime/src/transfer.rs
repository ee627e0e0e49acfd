//! Data that moves, in one form whether a construct or a routine moves it.

use offramp_core::HostAddr;
use offramp_core::mapping::{Label, Step};

use crate::devices::Device;
use crate::event::{Event, MemorySpace, Outcome, Phase, Pointer, Request, Site};

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "`name` describes each")]
pub enum Movement {
    ToDevice,
    ToHost,
    BetweenDevices,
    Attach,
    Fill,
}

impl Movement {
    /// What profiles and traces call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ToDevice => "to device",
            Self::ToHost => "to host",
            Self::BetweenDevices => "device to device",
            Self::Attach => "attach",
            Self::Fill => "fill",
        }
    }
}

/// Why data moves.
#[derive(Clone, Copy)]
pub enum Cause {
    /// For a construct's item with this name.
    Item(Label),
    /// For a call of this routine.
    Routine(&'static str),
}

/// One contiguous copy or fill that touches a device.
#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    /// Which way it goes.
    pub action: Movement,
    /// The device that receives the data, or else the one that gives it.
    pub device: &'a Device,
    /// The destination.
    pub to: Pointer<'a>,
    /// The source. A fill comes from the host's null address.
    pub from: Pointer<'a>,
    /// How many bytes move.
    pub len: usize,
    /// Why they do.
    pub cause: Cause,
}

impl<'a> Transfer<'a> {
    /// The transfer that the event begins or completes, if any.
    pub fn of(event: Event<'a>) -> Option<(Phase, &'a Site, Self)> {
        Some(match event {
            Event::Copy(phase, site, device, step) => (phase, site, Self::of_step(device, step)),
            Event::Begin(site, request) => (Phase::Begin, site, Self::of_request(request)?),
            Event::End(site, request, Outcome::Done) => {
                (Phase::End, site, Self::of_request(request)?)
            }
            _ => return None,
        })
    }

    /// What one step of a construct moves.
    pub fn of_step(device: &'a Device, step: &'a Step) -> Self {
        let (host, there) = (Pointer::on_host, |address| Pointer::on(device, address));
        let (action, to, from, len, label) = match *step {
            Step::Upload { host: from, device: to, len, label } => {
                (Movement::ToDevice, there(to), host(from), len, label)
            }
            Step::Download { host: to, device: from, len, label } => {
                (Movement::ToHost, host(to), there(from), len, label)
            }
            Step::Point { device: to, ref value, label } => (
                Movement::Attach,
                there(to),
                host(HostAddr::of(&value.0)),
                size_of::<usize>(),
                label,
            ),
        };
        Self { action, device, to, from, len, cause: Cause::Item(label) }
    }

    /// What a routine moves, if any of it is on a device.
    pub fn of_request(request: &Request<'a>) -> Option<Self> {
        use MemorySpace::{Device, Host};

        let (routine, to, from, len) = match *request {
            Request::Copy { routine, to, from, len } => (routine, to, Some(from), len),
            Request::Fill { routine, to, len } => (routine, to, None, len),
            _ => return None,
        };
        let (action, device) = match (to.space, from.map(|from| from.space)) {
            (Device(device), None) => (Movement::Fill, device),
            (Device(device), Some(Host)) => (Movement::ToDevice, device),
            (Device(device), Some(Device(_))) => (Movement::BetweenDevices, device),
            (Host, Some(Device(device))) => (Movement::ToHost, device),
            (Host, _) => return None,
        };
        let from: Pointer<'a> = from.unwrap_or(Pointer::on_host(HostAddr(0)));
        Some(Self { action, device, to, from, len, cause: Cause::Routine(routine) })
    }
}
