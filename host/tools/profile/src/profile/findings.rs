//! Turning the waste that was seen into findings, one for each cause.

use std::collections::BTreeMap;
use std::fs;

use super::waste::{Occasion, Waste, WasteFinder};
use super::{Subject, Totals};
use crate::report::Finding;

/// How many lines are shown on each side of a finding's own.
const CONTEXT_LINES: u32 = 3;
const MOST_SOURCE_BYTES: u64 = 16 << 20;
const MOST_LINE_CHARS: usize = 300;

/// Its name in JSON, what is wrong, and what to do. No advice may change a program's answer.
fn explain(waste: Waste) -> [&'static str; 3] {
    match waste {
        Waste::UnusedMapping => [
            "unused-mapping",
            "mapped while no kernel runs",
            "leave it out of this construct, unless a library uses the device's copy",
        ],
        Waste::MappedInLoop => [
            "mapped-in-loop",
            "mapped inside a loop",
            "map it once, with `target data` around the loop, and add `target update` where the host \
             reads or writes it",
        ],
        Waste::UnusedCopy => [
            "unused-copy",
            "sent, and then replaced or unmapped before any kernel runs",
            "map it `alloc` here, or drop this update, unless a library uses the device's copy",
        ],
        Waste::SentAgain => [
            "sent-again",
            "sent again with the same bytes",
            "send it once, keep it on the device, and update it only when it changes",
        ],
        Waste::FetchedUnchanged => [
            "fetched-unchanged",
            "fetched with the bytes of the last copy",
            "copy it to the host only after a kernel has changed it",
        ],
        Waste::UnchangedOnDevice => [
            "unchanged-on-device",
            "sent to the device and brought back unchanged",
            "if kernels only read it, copy it one way: map it `to`",
        ],
        Waste::UnchangedOnHost => [
            "unchanged-on-host",
            "fetched to the host and sent back unchanged",
            "keep it on the device, and use `target update from` where the host reads it",
        ],
    }
}

/// The waste of each variable and line, with what follows from a mapping counted as the mapping's.
fn by_cause(finder: &WasteFinder) -> BTreeMap<(Subject, Waste), Totals> {
    let mut found: BTreeMap<(Subject, Waste), Totals> = BTreeMap::new();
    for (&subject, mapper) in &finder.mappers {
        if finder.sees_every_use() && mapper.unused.calls == mapper.made {
            found.insert((subject, Waste::UnusedMapping), mapper.unused);
        } else if mapper.repeated.calls > 0 {
            found.insert((subject, Waste::MappedInLoop), mapper.repeated);
        }
    }

    for (occasion, &totals) in finder.copies_wasted.iter().filter(|(it, _)| finder.stands(it)) {
        let Occasion { subject, waste, mapper, is_update, .. } = *occasion;
        if mapper.is_some_and(|it| found.contains_key(&(it, Waste::UnusedMapping))) {
            continue;
        }
        match mapper.filter(|_| !is_update).and_then(|it| found.get_mut(&(it, Waste::MappedInLoop)))
        {
            Some(looped) => looped.nanoseconds += totals.nanoseconds,
            None => found.entry((subject, waste)).or_default().absorb(totals),
        }
    }
    found
}

/// The variables that one line wastes in one way make one finding.
pub(super) fn of(finder: &WasteFinder) -> Vec<Finding> {
    let mut findings: BTreeMap<(&str, Waste), Finding> = BTreeMap::new();
    for ((Subject { line, name }, waste), totals) in by_cause(finder) {
        let finding: &mut Finding = findings.entry((line, waste)).or_insert_with(|| {
            let [kind, problem, fix] = explain(waste).map(String::from);
            let (variables, source) = (Vec::new(), Vec::new());
            Finding {
                kind,
                line: line.into(),
                variables,
                problem,
                fix,
                count: 0,
                bytes: 0,
                time_ns: 0,
                source,
            }
        });
        finding.variables.push(name.into());
        finding.count = finding.count.max(totals.calls);
        finding.bytes += totals.bytes;
        finding.time_ns += totals.nanoseconds;
    }
    findings.into_values().collect()
}

/// The lines round `file:line`.
pub(super) fn source_at(place: &str) -> Option<Vec<(u32, String)>> {
    let (file, line) = place.rsplit_once(':')?;
    let line: u32 = line.parse().ok()?;
    fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= MOST_SOURCE_BYTES)?;

    let bytes: Vec<u8> = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let near =
        (1_u32..).zip(text.lines()).filter(|(number, _)| number.abs_diff(line) <= CONTEXT_LINES);
    Some(
        near.map(|(number, text)| (number, text.chars().take(MOST_LINE_CHARS).collect())).collect(),
    )
}
