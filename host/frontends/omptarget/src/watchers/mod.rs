//! Handing calls and the runtime's events to whoever watches them: the log, the profile, the trace,
//! an OMPT tool and the checker. While there is no watcher, a call pays for one flag.

mod clock;
pub(crate) mod info;
pub(crate) mod names;
pub(crate) mod ompt;
mod per_process;
pub(crate) mod profile;
pub(crate) mod trace;
mod transfer;

use std::cell::Cell;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use offramp_core::HostAddr;
use offramp_runtime::internal::{Event, Observer, Phase};

use crate::calls::{Caller, Outcome, Request, Site};
use crate::{global, log};

/// Each method is called on the thread that does the work, with no lock held. Watchers hear of a
/// begin in the order that they were added in and of an end in reverse, so the last times no other.
pub(crate) trait Watcher: Sync {
    fn begin(&self, _site: Site, _request: &Request<'_>) {}

    fn end(&self, _site: Site, _request: &Request<'_>, _outcome: Outcome) {}

    /// An event of the runtime's, with the call that this thread is in.
    fn event(&self, _site: Option<Site>, _event: Event<'_>) {}

    /// This library is about to abort, and has printed why.
    fn aborting(&self) {}

    /// The process is exiting, and the program's destructors have run. Other threads may go on.
    fn exiting(&self) {}

    /// This is the child of a `fork`. A lock that another thread held will never be released.
    fn forked(&self) {}
}

const MAX_WATCHERS: usize = 8;

static WATCHERS: [OnceLock<&'static dyn Watcher>; MAX_WATCHERS] = [const { OnceLock::new() }; _];
static IS_ON: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CURRENT: Cell<Option<Site>> = const { Cell::new(None) };
}

/// Adds a watcher, unless it is there. It must not be zero-sized, since its address tells it apart.
pub(crate) fn add(watcher: &'static dyn Watcher) {
    let is_added = WATCHERS.iter().any(|slot| ptr::addr_eq(*slot.get_or_init(|| watcher), watcher));
    debug_assert!(is_added && size_of_val(watcher) > 0);
    profile::stop_sampling();
    IS_ON.store(true, Ordering::Release);
    if let Some(global) = global::existing() {
        global.runtime.narrate(true);
    }
}

#[inline]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

pub(crate) fn is_alone(watcher: &impl Watcher) -> bool {
    WATCHERS[1].get().is_none()
        && WATCHERS[0].get().is_some_and(|&first| ptr::addr_eq(first, watcher))
}

fn all() -> impl DoubleEndedIterator<Item = &'static dyn Watcher> {
    WATCHERS.iter().filter_map(|slot| slot.get().copied())
}

/// The call that this thread is in, if anyone is watching.
pub(crate) fn current() -> Option<Site> {
    CURRENT.get()
}

/// Places the runtime's next events, for a call that gets no begin and no end.
#[inline]
pub(crate) fn pass(site: Site) {
    CURRENT.set(Some(site));
}

/// A call that has begun.
#[must_use]
pub(crate) struct Begun {
    site: Site,
    /// A kernel or a tool may call in again.
    outer: Option<Site>,
}

#[cold]
pub(crate) fn begin(site: Site, request: &Request<'_>) -> Begun {
    let outer = CURRENT.replace(Some(site));
    all().for_each(|watcher| watcher.begin(site, request));
    Begun { site, outer }
}

impl Begun {
    #[cold]
    pub(crate) fn end(self, request: &Request<'_>, outcome: Outcome) {
        all().rev().for_each(|watcher| watcher.end(self.site, request, outcome));
        CURRENT.set(self.outer);
    }
}

/// Does a routine's work between its begin and its end.
#[inline]
pub(crate) fn routine<T>(
    caller: Caller,
    request: Request<'_>,
    outcome: impl FnOnce(&T) -> Outcome,
    work: impl FnOnce() -> T,
) -> T {
    let begun = is_on()
        .then(|| begin(Site { location: HostAddr(0), caller, kernel: HostAddr(0) }, &request));
    let result = work();
    if let Some(begun) = begun {
        begun.end(&request, outcome(&result));
    }
    result
}

/// The runtime's one observer.
pub(crate) struct Everyone;

impl Observer for Everyone {
    fn observe(&self, event: Event<'_>) {
        let tell = |watcher: &dyn Watcher| watcher.event(current(), event);
        match event {
            Event::Warning(message) => log::warn(message),
            Event::Progress(message) => log::debug(message),
            Event::Copy(Phase::End, ..) | Event::Launch(Phase::End, ..) => {
                all().rev().for_each(tell);
            }
            Event::Retired(_) => {
                all().for_each(tell);
                names::forget_addresses();
            }
            _ => all().for_each(tell),
        }
    }
}

pub(crate) fn aborting() {
    // A watcher may itself be what stops the program.
    static HAS_TOLD: AtomicBool = AtomicBool::new(false);
    if !HAS_TOLD.swap(true, Ordering::Relaxed) {
        all().rev().for_each(Watcher::aborting);
    }
}

pub(crate) fn forked() {
    names::forked();
    all().for_each(Watcher::forked);
}

/// The loader runs this after the destructors of every object that needs this library.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn exiting() {
        all().rev().for_each(Watcher::exiting);
        crate::unused::report();
    }
    exiting
};
