//! The profile as text.

use std::cmp::Reverse;

use offramp_system::rank;

use super::waste::Waste;
use super::{KernelTotals, Subject, Tables, Totals};
use crate::names;

pub(super) fn format(tables: &Tables) -> String {
    let title = format!("{}: profile of {}", rank::prefix(), names::program());
    if tables.kernels.is_empty() && tables.transfers.is_empty() {
        return format!("{title}: no kernel ran on a device, and nothing was copied\n");
    }
    let mut text = format!("{title}\n{}{}{}", kernels(tables), transfers(tables), findings(tables));
    if tables.kernels.values().any(|kernel| untimed(kernel) > 0) {
        text += "\n  ~ is estimated from a sample of the launches.\n";
    }
    // flang leaves some items unnamed even with -g, but they have a line.
    let is_unknown = |it: &Subject| it.name == names::UNNAMED && !it.line.contains(':');
    if tables.transfers.keys().any(|(subject, _)| is_unknown(subject)) {
        text += "\n  Build with -g to see names and lines.\n";
    }
    text
}

fn milliseconds(nanoseconds: u64) -> String {
    format!("{:.3}", nanoseconds as f64 / 1e6)
}

fn untimed(kernel: &KernelTotals) -> u64 {
    kernel.untimed.values().map(|counter| counter.get()).sum()
}

fn kernels(tables: &Tables) -> String {
    let mut rows: Vec<(Reverse<u64>, Subject, [String; 6])> = Vec::new();
    for (&(subject, _), kernel) in &tables.kernels {
        let untimed = untimed(kernel);
        let mean = kernel.short.nanoseconds as f64 / kernel.short.calls.max(1) as f64;
        let time = kernel.timed.nanoseconds + (mean * untimed as f64) as u64;
        let cells = [
            format!("{}{}", if untimed > 0 { "~" } else { "" }, milliseconds(time)),
            (kernel.timed.calls + untimed).to_string(),
            kernel.bytes_in.to_string(),
            kernel.bytes_out.to_string(),
            subject.name.into(),
            subject.line.into(),
        ];
        rows.push((Reverse(time), subject, cells));
    }
    table(["TIME (ms)", "CALLS", "BYTES IN", "BYTES OUT", "KERNEL", "LINE"], 4, rows)
}

fn transfers(tables: &Tables) -> String {
    let rows = tables.transfers.iter().map(|(&(subject, action), totals)| {
        let cells = [
            milliseconds(totals.nanoseconds),
            totals.calls.to_string(),
            totals.bytes.to_string(),
            action.name().into(),
            subject.name.into(),
            subject.line.into(),
        ];
        (Reverse(totals.nanoseconds), subject, cells)
    });
    table(["TIME (ms)", "CALLS", "BYTES", "COPY", "VARIABLE", "LINE"], 3, rows.collect())
}

/// The rows in order, after a blank line. The first `numbers` columns are aligned to the right.
fn table<const N: usize>(
    headings: [&str; N],
    numbers: usize,
    mut rows: Vec<(Reverse<u64>, Subject, [String; N])>,
) -> String {
    if rows.is_empty() {
        return String::new();
    }
    rows.sort();

    let headings = headings.map(String::from);
    let lines = || std::iter::once(&headings).chain(rows.iter().map(|(.., cells)| cells));
    let widths: [usize; N] = std::array::from_fn(|column| {
        lines().map(|cells| cells[column].chars().count()).max().unwrap_or(0)
    });

    let mut text = String::from("\n");
    for cells in lines() {
        for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
            let padding = " ".repeat(width - cell.chars().count());
            text.extend(match column {
                _ if column < numbers => ["  ", &padding, cell],
                _ if column + 1 < N => ["  ", cell, &padding],
                _ => ["  ", cell, "\n"],
            });
        }
    }
    text
}

fn findings(tables: &Tables) -> String {
    let mut found: Vec<(&(Subject, Waste), &Totals)> = tables.waste.findings.iter().collect();
    found.sort_by_key(|&(&(subject, waste), totals)| (waste, Reverse(totals.bytes), subject));
    let mut text = String::from(if found.is_empty() { "\n  No waste was found.\n" } else { "\n" });
    for (index, &(&(Subject { line, name }, waste), totals)) in found.iter().enumerate() {
        let times =
            if totals.calls == 1 { "once".into() } else { format!("{} times", totals.calls) };
        let cost = match waste {
            Waste::MappedInLoop => size(totals.bytes),
            _ => format!("{}, {} ms", size(totals.bytes), milliseconds(totals.nanoseconds)),
        };
        let (what, fix) = explain(waste);
        text += &format!("  waste: {line}: `{name}` {what}, {times} ({cost})\n");
        if found.get(index + 1).is_none_or(|((_, next), _)| *next != waste) {
            text += &format!("    fix: {fix}\n");
        }
    }
    text
}

fn explain(waste: Waste) -> (&'static str, &'static str) {
    match waste {
        Waste::SentAgain => (
            "is sent again with the same bytes",
            "send it once, keep it on the device, and update it only when it changes",
        ),
        Waste::FetchedAgain => (
            "is fetched again with the same bytes",
            "copy it to the host only after a kernel has changed it",
        ),
        Waste::UnchangedOnDevice => (
            "makes a round trip to the device and comes back unchanged",
            "if kernels only read it, copy it one way: map it `to`",
        ),
        Waste::UnchangedOnHost => (
            "makes a round trip to the host and goes back unchanged",
            "keep it on the device, and use `target update from` where the host reads it",
        ),
        Waste::MappedInLoop => {
            ("is mapped inside a loop", "map it once, with `target data` around the loop")
        }
    }
}

fn size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(bits, _)| bytes >> bits > 0) {
        Some((bits, unit)) => format!("{:.1} {unit}", bytes as f64 / (1_u64 << bits) as f64),
        None => format!("{bytes} bytes"),
    }
}
