//! What a trace says of each event.

use offramp_core::mapping::{Change, Note, Step};
use offramp_runtime::internal::{
    Device, KernelRun, MemorySpace, Pointer, Request, Runtime, Site, Transfer,
};
use serde_json::{Value, json};

use crate::names::Names;

pub(super) struct Title {
    name: &'static str,
    category: &'static str,
    arguments: Value,
}

/// The name, category, device and size of a call that moves no data itself, if it is traced.
fn describe<'a>(
    request: &Request<'a>,
) -> Option<(&'static str, &'static str, &'a Device, Option<usize>)> {
    Some(match *request {
        Request::Construct { kind, device, .. } => (kind.name(), "construct", device, None),
        Request::Allocate { routine, space: MemorySpace::Device(device), size, .. } => {
            (routine, "allocate", device, Some(size))
        }
        Request::Free { routine, block: Pointer { space: MemorySpace::Device(device), .. } } => {
            (routine, "free", device, None)
        }
        _ => return None,
    })
}

/// Whether the call has a span. A launch with no construct has only its kernel's.
pub(super) fn is_traced(request: &Request<'_>) -> bool {
    describe(request).is_some() || Transfer::of_request(request).is_some()
}

impl Title {
    /// All of an event's record but its process, its phase and its times.
    pub(super) fn fields(&self, thread: u32) -> String {
        let (name, Self { category, arguments, .. }) = (json!(self.name), self);
        format!(r#""name":{name},"cat":"{category}","args":{arguments},"tid":{thread}"#)
    }

    pub(super) fn of_request(names: &Names, site: &Site, request: &Request<'_>) -> Option<Self> {
        let Some((name, category, device, bytes)) = describe(request) else {
            return Transfer::of_request(request).map(|it| Self::of_transfer(names, site, &it));
        };
        let mut arguments = json!({"line": names.line(site), "device": device.number()});
        if let Some(bytes) = bytes {
            arguments["bytes"] = bytes.into();
        }
        Some(Self { name, category, arguments })
    }

    pub(super) fn of_step(names: &Names, site: &Site, device: &Device, step: &Step) -> Self {
        Self::of_transfer(names, site, &Transfer::of_step(device, step))
    }

    fn of_transfer(names: &Names, site: &Site, transfer: &Transfer<'_>) -> Self {
        let device: usize = transfer.device.number();
        let arguments = json!({"line": names.line(site), "device": device, "bytes": transfer.len});
        Self { name: names.transfer(transfer), category: transfer.action.name(), arguments }
    }

    pub(super) fn of_kernel(
        names: &Names,
        runtime: &Runtime,
        site: &Site,
        device: &Device,
        KernelRun { name, grid: shape, .. }: &KernelRun<'_>,
    ) -> Self {
        let arguments = json!({
            "line": names.line(site),
            "device": device.number(),
            "symbol": name.to_string_lossy(),
            "teams": shape.teams[0],
            "threads": shape.threads[0],
            "iterations": shape.trip_count,
        });
        Self { name: names.kernel(runtime, site, name).short, category: "kernel", arguments }
    }

    pub(super) fn of_note(
        names: &Names,
        site: &Site,
        device: &Device,
        note: &Note,
    ) -> Option<Self> {
        let (category, mapping) = match &note.change {
            Change::Created(mapping) => ("map", mapping),
            Change::Removed(mapping) => ("unmap", mapping),
            _ => return None,
        };
        let (device, bytes) = (device.number(), mapping.range.len());
        let arguments = json!({"line": names.line(site), "device": device, "bytes": bytes});
        Some(Self { name: names.variable(mapping.label), category, arguments })
    }
}
