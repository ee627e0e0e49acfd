//! Numbers and places as a person reads them.

use hashbrown::HashSet;

use super::{Finding, Report};

pub(super) fn size(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(bits, _)| bytes >> bits > 0) {
        Some((bits, unit)) => format!("{:.1} {unit}", bytes as f64 / (1_u64 << bits) as f64),
        None => format!("{bytes} B"),
    }
}

pub(super) fn duration(nanoseconds: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let time = nanoseconds as f64;
    match units.into_iter().find(|&(scale, _)| time >= scale) {
        Some((scale, unit)) if time < 10.0 * scale => format!("{:.2} {unit}", time / scale),
        Some((scale, unit)) => format!("{:.1} {unit}", time / scale),
        None => format!("{nanoseconds} ns"),
    }
}

pub(super) fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

pub(super) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percent(part, whole))
}

/// Gives each `file:line` as few folders as tell its file from the report's others.
pub(super) struct ShortPaths<'a>(HashSet<&'a str>);

fn file_of(line: &str) -> &str {
    line.rsplit_once(':').map_or(line, |(file, _)| file)
}

impl<'a> ShortPaths<'a> {
    pub(super) fn of(report: &'a Report) -> Self {
        let lines = (report.kernels.iter().map(|it| &it.line))
            .chain(report.copies.iter().map(|it| &it.line))
            .chain(report.findings.iter().map(|it| &it.line));
        Self(lines.map(|line| file_of(line)).collect())
    }

    pub(super) fn shorten<'b>(&self, line: &'b str) -> &'b str {
        let file: &str = file_of(line);
        let is_unique = |&slash: &usize| {
            let is_like =
                |other: &&str| other.ends_with(&file[slash..]) || *other == &file[slash + 1..];
            self.0.iter().filter(|other| is_like(other)).count() == 1
        };
        let slashes = file.rmatch_indices('/').map(|(at, _)| at);
        slashes.into_iter().find(is_unique).map_or(line, |slash| &line[slash + 1..])
    }
}

impl Finding {
    /// Such as `` `a` and `b`: mapped inside a loop, 100 times``, with at most `most` names.
    pub(super) fn headline(&self, most: usize) -> String {
        let mut names: Vec<String> =
            self.variables.iter().take(most).map(|it| format!("`{it}`")).collect();
        if self.variables.len() > most {
            names.push(format!("{} more", self.variables.len() - most));
        }

        let subject: String = match names.split_last() {
            Some((last, [_, ..])) => {
                format!("{} and {last} are", names[..names.len() - 1].join(", "))
            }
            _ => format!("{} is", names.concat()),
        };
        let times: String =
            if self.count == 1 { "once".into() } else { format!("{} times", self.count) };
        format!("{subject} {}, {times}", self.problem)
    }

    pub(super) fn cost(&self) -> String {
        format!("{}, {}", size(self.bytes), duration(self.time_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_the_folders_that_tell_it_apart() {
        let paths =
            ShortPaths(["/a/b/main.c", "/a/c/main.c", "/a/c/step.c", "io.c", "/x/io.c"].into());
        let lines = ["/a/b/main.c:1", "/a/c/step.c:2", "io.c:3", "/x/io.c:4", "app+0x10"];
        let expected = ["b/main.c:1", "step.c:2", "io.c:3", "x/io.c:4", "app+0x10"];
        assert_eq!(lines.map(|line| paths.shorten(line)), expected);
    }
}
