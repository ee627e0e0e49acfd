//! The profile as text for a terminal. A file has the rows that this leaves out.

use offramp_system::text::printable;

use super::Report;
use super::units::{ShortPaths, duration, share, size};
use crate::names::UNNAMED;

const COLUMNS: usize = 100;
const MOST_ROWS: usize = 10;
const MOST_FINDINGS: usize = 8;
const MOST_NAMES: usize = 4;

impl Report {
    /// Its first line starts with `prefix`.
    pub fn text(&self, prefix: &str) -> String {
        let title: String = clipped(&format!("{prefix}: {}", printable(&self.title())), COLUMNS);
        if self.kernels.is_empty() && self.copies.is_empty() {
            return format!("{title}: no kernel ran on a device, and nothing was copied\n");
        }

        let paths = ShortPaths::of(self);
        let parts =
            [self.overview(), self.kernel_rows(&paths), self.copy_rows(&paths), self.waste(&paths)];
        let mut text = format!("{title}\n\n{}", parts.concat());
        if self.kernels.iter().take(MOST_ROWS).any(|kernel| kernel.is_estimated) {
            text += "\n  ~ is estimated from a sample of the launches.\n";
        }
        // flang leaves some items unnamed even with -g, but they have a line.
        if self.copies.iter().any(|copy| copy.name == UNNAMED && !copy.line.contains(':')) {
            text += "\n  Build with -g to see names and lines.\n";
        }
        text
    }

    fn overview(&self) -> String {
        let total: u64 = self.time.total();
        let row = |(name, time): (&str, u64)| {
            format!("  {name:<11}{:>9}{:>8}\n", duration(time), share(time, total))
        };
        let mut text: String = self.time.parts().map(row).concat();

        if let Some((process, device)) = self.fullest_device() {
            let name: String = printable(&self.device_name(process, device));
            text +=
                &format!("\n  Device memory peaked at {}, on {name}.\n", size(device.peak_bytes));
        }
        let waste: u64 = self.time.waste_ns;
        match self.findings.len() {
            0 => text + "  No waste was found.\n",
            _ => {
                text + &format!(
                    "  The waste costs {} in all, or {}.\n",
                    duration(waste),
                    share(waste, total)
                )
            }
        }
    }

    fn kernel_rows(&self, paths: &ShortPaths<'_>) -> String {
        let rows = self.kernels.iter().map(|kernel| {
            let cells = [
                format!(
                    "{}{}",
                    if kernel.is_estimated { "~" } else { "" },
                    duration(kernel.time_ns)
                ),
                share(kernel.time_ns, self.time.total()),
                kernel.calls.to_string(),
                size(kernel.bytes_in),
                size(kernel.bytes_out),
                printable(&kernel.name),
                printable(paths.shorten(&kernel.line)),
            ];
            (kernel.time_ns, cells)
        });
        table(["TIME", "SHARE", "CALLS", "IN", "OUT", "KERNEL", "LINE"], 5, rows.collect())
    }

    fn copy_rows(&self, paths: &ShortPaths<'_>) -> String {
        let rows = self.copies.iter().map(|copy| {
            let cells = [
                duration(copy.time_ns),
                share(copy.time_ns, self.time.total()),
                copy.calls.to_string(),
                size(copy.bytes),
                printable(&copy.direction),
                printable(&copy.name),
                printable(paths.shorten(&copy.line)),
            ];
            (copy.time_ns, cells)
        });
        table(["TIME", "SHARE", "CALLS", "SIZE", "COPY", "VARIABLE", "LINE"], 4, rows.collect())
    }

    fn waste(&self, paths: &ShortPaths<'_>) -> String {
        let mut text = String::from(if self.findings.is_empty() { "" } else { "\n" });
        for finding in self.findings.iter().take(MOST_FINDINGS) {
            let (line, what) = (paths.shorten(&finding.line), finding.headline(MOST_NAMES));
            text += &wrapped("  waste:", &format!("{line}: {what} ({})", finding.cost()));
            text += &wrapped("    fix:", &finding.fix);
        }
        text + &left_out(self.findings.iter().skip(MOST_FINDINGS).map(|it| it.time_ns).collect())
    }
}

fn left_out(times: Vec<u64>) -> String {
    let time: u64 = times.iter().fold(0, |sum, &time| sum.saturating_add(time));
    match times.len() {
        0 => String::new(),
        count => format!("  and {count} more, with {}; --report has them all\n", duration(time)),
    }
}

/// At most `width` characters. Both ends of a name or a place tell the most.
fn clipped(text: &str, width: usize) -> String {
    let all: Vec<char> = text.chars().collect();
    if all.len() <= width {
        return text.into();
    }
    let front: usize = width.saturating_sub(3) / 2;
    let back: usize = width.saturating_sub(3) - front;
    all[..front].iter().chain(&['.'; 3]).chain(&all[all.len() - back..]).collect()
}

/// `text` after `label`, in lines that are indented as far.
fn wrapped(label: &str, text: &str) -> String {
    let (mut lines, mut used) = (label.to_owned(), label.len());
    for word in printable(text).split(' ').map(|word| clipped(word, COLUMNS - label.len() - 1)) {
        let len: usize = 1 + word.chars().count();
        if used + len > COLUMNS {
            lines += &format!("\n{}", " ".repeat(label.len()));
            used = label.len();
        }
        lines += &format!(" {word}");
        used += len;
    }
    lines + "\n"
}

/// The first rows, after a blank line. The first `numbers` columns are aligned to the right, and the last two
/// give way to the width.
fn table<const N: usize>(
    headings: [&str; N],
    numbers: usize,
    mut rows: Vec<(u64, [String; N])>,
) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let rest: Vec<u64> = rows.drain(MOST_ROWS.min(rows.len())..).map(|(time, _)| time).collect();

    let headings = headings.map(String::from);
    let lines = || std::iter::once(&headings).chain(rows.iter().map(|(_, cells)| cells));
    let mut widths: [usize; N] = std::array::from_fn(|column| {
        lines().map(|cells| cells[column].chars().count()).max().unwrap_or(0)
    });
    let room: usize = COLUMNS.saturating_sub(2 * N + widths[..N - 2].iter().sum::<usize>());
    widths[N - 1] = widths[N - 1].min(room - widths[N - 2].min(room / 2));
    widths[N - 2] = widths[N - 2].min(room - widths[N - 1]);

    let mut text = String::from("\n");
    for cells in lines() {
        for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
            let cell: String = clipped(cell, width);
            text += &match column {
                _ if column < numbers => format!("  {cell:>width$}"),
                _ if column + 1 < N => format!("  {cell:<width$}"),
                _ => format!("  {cell}\n"),
            };
        }
    }
    text + &left_out(rest)
}
