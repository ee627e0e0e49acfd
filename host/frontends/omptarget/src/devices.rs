//! What a device number means to a construct or routine.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use offramp_core::HostAddr;
use offramp_core::registry::{Destination, INITIAL_DEVICE, OffloadPolicy, destination};
use offramp_diagnostics::errors::describe;
use offramp_runtime::internal::{Call, Device, Error, MemorySpace, Result};
use offramp_system::arch::{Caller, MIN_PAGE_SIZE};
use offramp_system::{rank, stderr};

use crate::abi::{self, FAILURE, Ident, SUCCESS};
use crate::environment::Environment;
use crate::global::{self, Global};
use crate::libomp;
use crate::stop::{explanation, stop, stop_with};

/// What compilers pass for a construct that has no `device` clause.
const NO_CLAUSE: i64 = -1;

/// The call of a routine.
#[inline]
pub(crate) fn call(caller: Caller) -> Call<'static> {
    global::runtime().call(abi::site_of(caller))
}

pub(crate) fn space(number: i64) -> Option<MemorySpace<'static>> {
    let runtime = global::runtime();
    match usize::try_from(number) {
        Ok(number) if number == runtime.device_count() => Some(MemorySpace::Host),
        Ok(number) => runtime.device(number).map(MemorySpace::Device),
        Err(_) => (number == INITIAL_DEVICE).then_some(MemorySpace::Host),
    }
}

/// What `number` means to a routine. One that means nothing gets a warning.
pub(crate) fn for_routine(routine: &str, number: i32) -> Option<MemorySpace<'static>> {
    let space = space(number.into());
    match space {
        None => stderr::warn(format_args!("{routine}: {}", no_such_device(number.into()))),
        Some(MemorySpace::Host) => {}
        Some(MemorySpace::Device(device)) => {
            global::runtime().catch_up(device).map_err(refusal(routine)).ok()?
        }
    }
    space
}

/// Prints why `routine` fails.
pub(crate) fn refusal(routine: &str) -> impl Fn(Box<Error>) {
    move |error| stderr::warn(format_args!("{routine}: {}", describe(&error)))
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
    let number = if clause == NO_CLAUSE { libomp::default_device().into() } else { clause };
    global.runtime.device(number as usize).or_else(|| without_device(ident, origin, clause, number))
}

#[cold]
fn without_device(
    ident: Option<&Ident>,
    origin: HostAddr,
    clause: i64,
    number: i64,
) -> Option<&'static Device> {
    let Global { runtime, environment: Environment { policy, .. }, .. } = global::get();
    if *policy != OffloadPolicy::Disabled && count() == 0 {
        adopt_once(ident, origin);
    }

    match destination(*policy, number, clause != NO_CLAUSE, runtime.device_count()) {
        Destination::Device(number) => return runtime.device(number.0),
        Destination::Host => {}
        Destination::Fallback => explain_fallback(),
        Destination::HostAsDevice0 => warn_of_host_as_device_0(),
        Destination::NoDevices => stop_with(
            ident,
            format_args!("OMP_TARGET_OFFLOAD is mandatory, but no device can run this program"),
            &explanation(),
        ),
        Destination::BadNumber => {
            let advice = "check the device clause, omp_set_default_device and OMP_DEFAULT_DEVICE";
            stop_with(ident, format_args!("{}", no_such_device(number)), &[advice.into()])
        }
    }
    None
}

/// Says, once, why regions run on the host, if the user has asked for any log.
fn explain_fallback() {
    static HAS_EXPLAINED: AtomicBool = AtomicBool::new(false);
    let Global { log, environment, .. } = global::get();
    if (log.is_on() || environment.is_debugging) && !HAS_EXPLAINED.swap(true, Ordering::Relaxed) {
        let (prefix, lines) = (rank::prefix(), explanation().join("\n  "));
        stderr::write(&format!(
            "{prefix}: target regions run on the host, since there is no device\n  {lines}\n"
        ));
    }
}

fn warn_of_host_as_device_0() {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if !HAS_WARNED.swap(true, Ordering::Relaxed) {
        let reasons: String = explanation().iter().map(|line| format!("\n  {line}")).collect();
        stderr::warn(format_args!(
            "OMP_TARGET_OFFLOAD is mandatory, but there is no device, so device(0) is the host{reasons}"
        ));
    }
}

/// There may be no device only because the caller's registration has not run yet.
fn adopt_once(ident: Option<&Ident>, origin: HostAddr) {
    /// Addresses that are this close are taken to be in one object.
    const NEAR_BITS: u32 = MIN_PAGE_SIZE.ilog2();
    // A program that runs on the host must not search at every construct.
    static SEARCHED_PAGES: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
    let page = origin.0 >> NEAR_BITS;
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
