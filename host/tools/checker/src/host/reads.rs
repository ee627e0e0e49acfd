//! The host's uses of data that is the device's for now: results that have not been fetched, and what a
//! `nowait` construct may still be copying.

use std::ops::Range;
use std::sync::Arc;

use offramp_core::HostAddr;
use offramp_core::check::{Allocation, ByteSet, Finding, Origin, SourceSite};

use super::buffers;
use super::diversions::Diversions;
use super::scout::{self, Ban, BannedAccess, BannedBytes};
use super::tasks::PendingCopy;
use crate::checker::Checker;
use crate::current;
use crate::devices::{self, DeviceState};
use crate::report::{Diagnostic, Language, Position, in_clause, title};
use crate::warnings::Given;

/// The most mappings that one scout watches.
const MAX_WATCHED: usize = 256;

/// A mapping, and the bytes of it that the host has old values of.
pub(super) struct Unfetched {
    allocation: Allocation,
    set: ByteSet,
}

fn bytes_on_host(allocation: &Allocation) -> Range<usize> {
    allocation.host().map_or(0..0, |host| host.start().0..host.end().0)
}

/// No launch may be queued on the device.
fn unfetched(checker: &Checker, index: i32, allocation: Allocation) -> Option<Unfetched> {
    let set: ByteSet = match checker.simulated(index) {
        _ if buffers::freed_at(checker, &allocation).is_some() => ByteSet::default(),
        Some(simulated) => simulated.unfetched(&allocation),
        None => {
            let DeviceState { ledger, memory, .. } = &*checker.state(index);
            ledger.unfetched(&allocation, memory)
        }
    };
    (!set.is_empty()).then_some(Unfetched { allocation, set })
}

/// The block at `address` is about to be freed.
pub(crate) fn unmapping(checker: &Checker, index: i32, address: usize) {
    let state = checker.state(index);
    let Some(allocation) = state.ledger.find(address).cloned() else { return };
    let Origin::Mapping(host) = allocation.origin else { return };
    let (is_partly_fetched, was_fetched) =
        (state.ledger.is_partly_fetched(&allocation), state.ledger.was_fetched(&allocation));
    drop(state);

    // What is dropped whole gets a finding of its own.
    if let Some(simulated) = checker.simulated(index).filter(|_| !was_fetched) {
        let results = simulated.results(&allocation);
        checker.state(index).ledger.set_results(address, results);
    }
    if is_partly_fetched && let Some(mut left) = unfetched(checker, index, allocation) {
        left.allocation.freed_at = Some(current::current_site());
        let mut dropped = checker.host.dropped.lock();
        let has_room: bool = dropped.len() < MAX_WATCHED;
        dropped.extend(has_room.then_some(left));
    }
    checker.host.watch_buffer(host, false);
}

fn all_unfetched(checker: &Checker) -> Vec<Unfetched> {
    let mut all: Vec<Unfetched> = Vec::new();
    for index in checker.indexes() {
        devices::settle(checker, index);
        let ahead: Vec<Allocation> =
            checker.state(index).ledger.ahead().take(MAX_WATCHED).cloned().collect();
        for allocation in ahead {
            match unfetched(checker, index, allocation.clone()) {
                Some(left) => all.push(left),
                None => checker.state(index).ledger.caught_up(&allocation),
            }
        }
    }
    all
}

/// The call at `site` is about to return. Sends a scout after it, if one is due.
pub(crate) fn after_call(checker: &Checker, site: SourceSite) {
    if current::is_in_call() || checker.host.tasks.claim(site) {
        return;
    }
    let sizes = checker.indexes().map(|index| checker.state(index).ledger.sizes());
    let (mapped, ahead) =
        sizes.fold((0, 0), |all, (mapped, ahead)| (all.0 + mapped, all.1 + ahead));
    let mut stale: Vec<Unfetched> = std::mem::take(&mut checker.host.dropped.lock());
    let copies: Vec<Arc<PendingCopy>> = checker.host.tasks.copies();
    if ahead == 0 && stale.is_empty() && copies.is_empty()
        || !checker.host.scouting.lock().is_due(site, ahead)
    {
        return;
    }

    stale.extend(all_unfetched(checker));
    let copies: &[Arc<PendingCopy>] = &copies[copies.len().saturating_sub(MAX_WATCHED)..];
    let of_stale = stale.iter().map(|it| BannedBytes {
        bytes: bytes_on_host(&it.allocation),
        set: Some(&it.set),
        ban: Ban::StaleRead,
    });
    // Each copy has two.
    let of_copies = copies.iter().flat_map(|copy| {
        let changed: Range<usize> = if copy.changed.is_some() { copy.bytes.clone() } else { 0..0 };
        [
            BannedBytes { bytes: changed, set: copy.changed.as_ref(), ban: Ban::EarlyRead },
            BannedBytes { bytes: copy.bytes.clone(), set: None, ban: Ban::EarlyWrite },
        ]
    });
    let watches: Vec<BannedBytes<'_>> = of_stale.chain(of_copies).collect();
    if watches.is_empty() {
        return;
    }

    let diversions: Arc<Diversions> = Arc::clone(&checker.host.diversions.lock());
    let outing = match scout::send(&watches, &diversions) {
        Ok(Some(outing)) => outing,
        Ok(None) => return,
        Err(why) => {
            checker.host.scouting.lock().give_up_on(site);
            return checker.findings.note(format!("the host's reads were not all followed: {why}"));
        }
    };
    checker.host.scouting.lock().has_run(mapped);
    if outing.is_timed_out {
        checker.host.scouting.lock().give_up_on(site);
    }

    for sighting in &outing.sightings {
        match sighting.watch.checked_sub(stale.len()) {
            None => stale_read(checker, site, sighting, &stale[sighting.watch].allocation),
            Some(index) => race(checker, sighting, &copies[index / 2], watches[sighting.watch].ban),
        }
    }
}

/// The start of a report, unless this instruction has had one for this variable.
fn start<'a>(
    checker: &'a Checker,
    finding: Finding,
    (sighting, allocation): (&BannedAccess, &Allocation),
    headline: impl FnOnce(String) -> String,
) -> Option<Diagnostic<'a>> {
    // The instruction may be in the C library, so its callers count too.
    let calls: usize = sighting.calls.iter().take(4).fold(0, |sum, it| sum.rotate_left(7) ^ it);
    let site = SourceSite { caller: HostAddr(calls), ..SourceSite::default() };
    checker.is_new(Given(finding, site, allocation.name.clone())).then(|| {
        let offset: isize =
            sighting.address.wrapping_sub(bytes_on_host(allocation).start).cast_signed();
        Diagnostic::new(checker, headline(title(checker, allocation)))
            .of(finding)
            .position("on host", Position::of_frames(checker, &sighting.calls))
            .element(Language::of(&allocation.name), offset, sighting.width)
    })
}

fn stale_read(
    checker: &Checker,
    site: SourceSite,
    sighting: &BannedAccess,
    allocation: &Allocation,
) {
    let headline =
        |what: String| format!("the host reads {what}, which only the device has updated");
    let Some(report) = start(checker, Finding::StaleHostRead, (sighting, allocation), headline)
    else {
        return;
    };

    let item: String = in_clause(checker, &allocation.name);
    let update: String =
        Language::of(&allocation.name).directive(&format!("target update from({item})"));
    let report = report.position("after", Position::of(checker, site)).history(allocation);
    let fix: String = match allocation.freed_at {
        _ if site.rust.is_some() => "fetch the results before the host reads them".into(),
        Some(_) => {
            format!("copy all of it back, as with `map(from: {item})`, before it is unmapped")
        }
        None => format!("put {update} before the read"),
    };
    report.fix(fix).give();
}

fn race(checker: &Checker, sighting: &BannedAccess, copy: &PendingCopy, ban: Ban) {
    let verb: &str = if ban == Ban::EarlyWrite { "writes" } else { "reads" };
    let way: &str = if copy.changed.is_some() { "copying it back" } else { "sending it" };
    let headline = |what: String| {
        format!("the host {verb} {what} while a `nowait` construct may still be {way}")
    };
    let Some(report) = start(checker, Finding::Race, (sighting, &copy.allocation), headline) else {
        return;
    };

    let wait: String = Language::of(&copy.allocation.name).directive("taskwait");
    let report = report
        .position("construct", Position::of(checker, copy.site))
        .variable(&copy.allocation.name);
    report.fix(format_args!("put {wait} before the host {verb} it")).give();
}
