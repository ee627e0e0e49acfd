//! Data that moves, in one form whether a construct or a routine moves it.

use offramp_core::HostAddr;
use offramp_core::mapping::{Label, Step};
use offramp_core::registry::DeviceNumber;
use offramp_runtime::internal::Device;

use crate::calls::{End, Request};
use crate::devices::Place;
use crate::global;
use crate::watchers::names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Action {
    ToDevice,
    ToHost,
    BetweenDevices,
    Attach,
    Fill,
}

impl Action {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ToDevice => "to device",
            Self::ToHost => "to host",
            Self::BetweenDevices => "device to device",
            Self::Attach => "attach",
            Self::Fill => "fill",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Item(Label),
    Routine(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) action: Action,
    /// The device that receives the data, or else the one that gives it.
    pub(crate) device: &'static Device,
    pub(crate) to: End,
    /// A fill comes from the host's null address.
    pub(crate) from: End,
    pub(crate) len: usize,
    pub(crate) cause: Cause,
}

impl Transfer {
    pub(crate) fn of_step(number: DeviceNumber, step: &Step) -> Option<Self> {
        let device = global::runtime().device(number.0)?;
        let host = |address: HostAddr| End { place: Place::Host, address: address.0 };
        let there = |address: usize| End { place: Place::Device(device), address };
        let (action, to, from, len, label) = match *step {
            Step::Upload { host: from, device: to, len, label } => {
                (Action::ToDevice, there(to.0), host(from), len, label)
            }
            Step::Download { host: to, device: from, len, label } => {
                (Action::ToHost, host(to), there(from.0), len, label)
            }
            Step::Point { device: to, ref value, label } => (
                Action::Attach,
                there(to.0),
                host(HostAddr::of(&value.0)),
                size_of::<usize>(),
                label,
            ),
        };
        Some(Self { action, device, to, from, len, cause: Cause::Item(label) })
    }

    /// What the routine moves, if any of it is on a device.
    pub(crate) fn of_request(request: &Request<'_>) -> Option<Self> {
        let (routine, to, from, len) = match *request {
            Request::Copy { routine, to, from, len } => (routine, to, Some(from), len),
            Request::Fill { to, len } => ("omp_target_memset", to, None, len),
            _ => return None,
        };
        let (action, device) = match (to.place, from.map(|from| from.place)) {
            (Place::Device(device), None) => (Action::Fill, device),
            (Place::Device(device), Some(Place::Host)) => (Action::ToDevice, device),
            (Place::Device(device), Some(Place::Device(_))) => (Action::BetweenDevices, device),
            (Place::Host, Some(Place::Device(device))) => (Action::ToHost, device),
            (Place::Host, _) => return None,
        };
        let from = from.unwrap_or(End { place: Place::Host, address: 0 });
        Some(Self { action, device, to, from, len, cause: Cause::Routine(routine) })
    }

    /// The variable, or the routine.
    pub(crate) fn name(&self) -> &'static str {
        match self.cause {
            Cause::Item(label) => names::variable(label),
            Cause::Routine(routine) => routine,
        }
    }
}
