//! What a device number means to a construct or routine.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use offramp_core::HostAddr;
use offramp_runtime::internal::{Device, Error, Result};

use crate::abi::{FAILURE, Ident, SUCCESS};
use crate::environment::Policy;
use crate::global::{self, Global};
use crate::stop::{describe, stop, stop_with};
use crate::watchers::info;
use crate::{libomp, log};

/// The default device to a construct, and `omp_initial_device` everywhere else.
const MINUS_ONE: i64 = -1;

/// Where a routine's memory is.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Host,
    Device(&'static Device),
}

pub(crate) fn place(number: i64) -> Option<Place> {
    let runtime = global::runtime();
    match usize::try_from(number) {
        Ok(number) if number == runtime.device_count() => Some(Place::Host),
        Ok(number) => runtime.device(number).map(Place::Device),
        Err(_) => (number == MINUS_ONE).then_some(Place::Host),
    }
}

/// What `number` means to a routine. One that means nothing gets a warning.
pub(crate) fn for_routine(routine: &str, number: i32) -> Option<Place> {
    let place = place(number.into());
    match place {
        None => log::warn(format_args!("{routine}: {}", no_such_device(number.into()))),
        Some(Place::Host) => {}
        Some(Place::Device(device)) => {
            global::runtime().catch_up(device).map_err(refusal(routine)).ok()?
        }
    }
    place
}

/// Prints why `routine` fails.
pub(crate) fn refusal(routine: &str) -> impl Fn(Box<Error>) {
    move |error| log::warn(format_args!("{routine}: {}", describe(&error)))
}

/// What `routine` returns for `result`. A failure gets a warning.
#[inline]
pub(crate) fn status(routine: &str, result: Result<()>) -> i32 {
    result.map_err(refusal(routine)).map_or(FAILURE, |()| SUCCESS)
}

pub(crate) fn no_such_device(number: i64) -> String {
    let count = count();
    format!(
        "there is no device {number}; there are {count} devices, and the host is number {count}"
    )
}

/// The device that a construct runs on, or `None` for the host. `origin` is an address in the object
/// that holds the construct.
#[inline]
pub(crate) fn for_construct(
    global: &'static Global,
    ident: Option<&Ident>,
    origin: HostAddr,
    clause: i64,
) -> Option<&'static Device> {
    let number = if clause == MINUS_ONE { libomp::default_device().into() } else { clause };
    global.runtime.device(number as usize).or_else(|| without_device(ident, origin, clause, number))
}

#[cold]
fn without_device(
    ident: Option<&Ident>,
    origin: HostAddr,
    clause: i64,
    number: i64,
) -> Option<&'static Device> {
    let global = global::get();
    if global.environment.policy == Policy::Disabled {
        return None;
    }
    if count() == 0 {
        adopt_once(ident, origin);
    }
    match (place(number), global.environment.policy) {
        (Some(Place::Device(device)), _) => Some(device),
        (Some(Place::Host), _) if count() > 0 || number == MINUS_ONE => None,
        (Some(Place::Host), Policy::Mandatory) if clause != MINUS_ONE => {
            warn_of_host_as_device_0();
            None
        }
        (_, Policy::Mandatory) if count() == 0 => stop_with(
            ident,
            format_args!("OMP_TARGET_OFFLOAD is mandatory, but no device can run this program"),
            &explanation(),
        ),
        _ if count() == 0 => {
            info::explain_fallback();
            None
        }
        _ => {
            let advice = "check the device clause, omp_set_default_device and OMP_DEFAULT_DEVICE";
            stop_with(ident, format_args!("{}", no_such_device(number)), &[advice.into()])
        }
    }
}

/// OpenMP lets a clause name the host, but a program that says `device(0)` seldom means it.
fn warn_of_host_as_device_0() {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !HAS_WARNED.swap(true, Ordering::Relaxed) {
        let reasons: String = explanation().iter().map(|line| format!("\n  {line}")).collect();
        log::warn(format_args!(
            "OMP_TARGET_OFFLOAD is mandatory, but there is no device, so device(0) is the host{reasons}"
        ));
    }
}

/// There may be no device only because the caller's registration has not run yet.
fn adopt_once(ident: Option<&Ident>, origin: HostAddr) {
    const PAGE_BITS: u32 = 12;
    // A program that runs on the host must not search at every construct.
    static SEARCHED_PAGES: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
    let page = origin.0 >> PAGE_BITS;
    let searched = &SEARCHED_PAGES[page % SEARCHED_PAGES.len()];
    if searched.load(Ordering::Acquire) != page {
        global::runtime().adopt(origin).unwrap_or_else(|error| stop(ident, &error));
        searched.store(page, Ordering::Release);
    }
}

/// The number of devices, which is also the host's number.
pub(crate) extern "C" fn count() -> i32 {
    global::runtime().device_count() as i32
}

/// Why each plugin and device cannot run the program's images.
pub(crate) fn explanation() -> Vec<String> {
    global::runtime().explain(Some("no device code is registered; build with -fopenmp-targets"))
}
