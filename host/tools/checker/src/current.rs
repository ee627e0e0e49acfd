//! The call that this thread is in, for the checker's backend, which is told only of addresses.

use std::cell::Cell;
use std::ptr::NonNull;

use offramp_core::HostAddr;
use offramp_core::check;
use offramp_core::mapping::MapItem;
use offramp_runtime::internal::{ConstructKind, Location, Request, Site};

/// A tool may call in again from its callback. Calls that are deeper than this are not known.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Copy)]
struct CallFrame {
    site: check::SourceSite,
    kind: Option<ConstructKind>,
    /// A construct's.
    items: Option<NonNull<[MapItem]>>,
}

// Neither has a destructor, which would take the loader lock.
thread_local! {
    static FRAMES: [Cell<Option<CallFrame>>; MAX_DEPTH] = const { [const { Cell::new(None) }; _] };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn begin(site: &Site, request: &Request<'_>) {
    let (location, rust) = match site.location {
        Location::OpenMp(text) => (text, None),
        Location::Rust(place) => (HostAddr(0), Some(place)),
    };
    let (kind, items) = match *request {
        Request::Construct { kind, items, .. } => (Some(kind), Some(items.into())),
        _ => (None, None),
    };
    let frame =
        CallFrame { site: check::SourceSite { location, caller: site.caller, rust }, kind, items };

    let depth: usize = DEPTH.replace(DEPTH.get() + 1);
    FRAMES.with(|frames| frames.get(depth).into_iter().for_each(|slot| slot.set(Some(frame))));
}

pub(crate) fn end() {
    DEPTH.set(DEPTH.get().saturating_sub(1));
}

fn innermost() -> Option<CallFrame> {
    FRAMES.with(|frames| frames.get(DEPTH.get().checked_sub(1)?)?.get())
}

pub(crate) fn current_site() -> check::SourceSite {
    innermost().map(|frame| frame.site).unwrap_or_default()
}

/// The kind of construct that this thread is in, unless it is in a routine.
pub(crate) fn current_kind() -> Option<ConstructKind> {
    innermost()?.kind
}

/// Whether this thread is in any call.
pub(crate) fn is_in_call() -> bool {
    DEPTH.get() > 0
}

/// Gives `work` the items of the construct that this thread is in, if any.
pub(crate) fn with_items<T>(work: impl FnOnce(&[MapItem]) -> T) -> T {
    let items = innermost().and_then(|frame| frame.items);
    // SAFETY: a frame is kept only from its call's begin to its end, and the items outlast that.
    work(items.map_or(&[][..], |items| unsafe { items.as_ref() }))
}
