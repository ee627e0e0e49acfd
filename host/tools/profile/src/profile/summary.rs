//! Making a report of what the profile has gathered.

use offramp_system::rank;

use super::{KernelTotals, Tallies, findings};
use crate::names;
use crate::report::{self, FORMAT, KernelRow, Process, Report, Time};

/// Its calls, and its time with the untimed ones taken to be as long as the short ones were.
fn calls_and_time(kernel: &KernelTotals) -> (u64, u64) {
    let untimed: u64 = kernel.untimed.values().map(|counter| counter.get()).sum();
    let mean = kernel.short.nanoseconds as f64 / kernel.short.calls.max(1) as f64;
    (kernel.timed.calls + untimed, kernel.timed.nanoseconds + (mean * untimed as f64) as u64)
}

pub(super) fn of(tables: &Tallies, elapsed_ns: u64) -> Report {
    let kernels = tables.kernels.iter().map(|(&(subject, symbol), kernel)| {
        let (calls, time_ns) = calls_and_time(kernel);
        KernelRow {
            name: subject.name.into(),
            symbol: symbol.into(),
            line: subject.line.into(),
            calls,
            time_ns,
            is_estimated: calls > kernel.timed.calls,
            bytes_in: kernel.bytes_in,
            bytes_out: kernel.bytes_out,
        }
    });
    let copies = tables.transfers.iter().map(|(&(subject, action), totals)| report::Copy {
        name: subject.name.into(),
        line: subject.line.into(),
        direction: action.name().into(),
        calls: totals.calls,
        time_ns: totals.nanoseconds,
        bytes: totals.bytes,
    });
    let process = Process {
        program: names::program(),
        rank: rank::in_job(),
        pid: std::process::id(),
        elapsed_ns,
        devices: tables.devices.iter().map(|(&number, it)| it.finished(number)).collect(),
    };

    let mut report = Report {
        format: FORMAT.into(),
        processes: vec![process],
        time: Time::default(),
        kernels: kernels.collect(),
        copies: copies.collect(),
        findings: findings::of(&tables.waste),
    };
    let kernels_ns: u64 = report.kernels.iter().map(|it| it.time_ns).sum();
    let copies_ns: u64 = report.copies.iter().map(|it| it.time_ns).sum();
    let explained: u64 = kernels_ns + copies_ns + tables.allocation_ns + tables.own_ns;
    report.time = Time {
        kernels_ns,
        copies_ns,
        allocation_ns: tables.allocation_ns,
        rest_ns: elapsed_ns.saturating_sub(explained),
        waste_ns: report.findings.iter().map(|it| it.time_ns).sum(),
    };
    report.sort();
    report
}
