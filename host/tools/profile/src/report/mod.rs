//! A finished profile: what its JSON holds, and what its text and its page are made from.

mod html;
mod text;
mod units;

use std::cmp::Reverse;
use std::hash::Hash;
use std::io::{self, Write};
use std::path::Path;
use std::{fs, mem};

use hashbrown::HashMap;
use offramp_system::process;
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT: &str = "offramp-profile";

/// The profile of one process, or of several. Times are in nanoseconds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub(crate) format: String,
    pub(crate) processes: Vec<Process>,
    pub(crate) time: Time,
    pub(crate) kernels: Vec<KernelRow>,
    pub(crate) copies: Vec<Copy>,
    pub(crate) findings: Vec<Finding>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Process {
    pub(crate) program: String,
    pub(crate) rank: Option<u32>,
    pub(crate) pid: u32,
    pub(crate) elapsed_ns: u64,
    pub(crate) devices: Vec<DeviceUse>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DeviceUse {
    pub(crate) number: usize,
    pub(crate) plugin: String,
    pub(crate) peak_bytes: u64,
    /// Each time at which the bytes in use changed, with those bytes.
    pub(crate) memory: Vec<[u64; 2]>,
    pub(crate) kernels: Vec<Stretch<String>>,
    pub(crate) copies: Vec<Stretch<String>>,
}

/// A stretch of a timeline, from the process's start. It may stand for several calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stretch<Name> {
    pub(crate) name: Name,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    pub(crate) busy_ns: u64,
    pub(crate) calls: u64,
}

/// Summed over all threads.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Time {
    pub(crate) kernels_ns: u64,
    pub(crate) copies_ns: u64,
    pub(crate) allocation_ns: u64,
    pub(crate) rest_ns: u64,
    /// The part of the copies and the allocation that the findings would save.
    pub(crate) waste_ns: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct KernelRow {
    pub(crate) name: String,
    pub(crate) symbol: String,
    pub(crate) line: String,
    pub(crate) calls: u64,
    pub(crate) time_ns: u64,
    pub(crate) is_estimated: bool,
    pub(crate) bytes_in: u64,
    pub(crate) bytes_out: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Copy {
    pub(crate) name: String,
    pub(crate) line: String,
    pub(crate) direction: String,
    pub(crate) calls: u64,
    pub(crate) time_ns: u64,
    pub(crate) bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) kind: String,
    pub(crate) line: String,
    pub(crate) variables: Vec<String>,
    /// What is wrong, to follow the variables' names.
    pub(crate) problem: String,
    pub(crate) fix: String,
    /// How often it happened to the variable that it happened to most.
    pub(crate) count: u64,
    pub(crate) bytes: u64,
    pub(crate) time_ns: u64,
    /// The numbers and the text of the lines round it, if its file could be read.
    pub(crate) source: Vec<(u32, String)>,
}

impl Time {
    fn parts(&self) -> [(&'static str, u64); 4] {
        [
            ("kernels", self.kernels_ns),
            ("copies", self.copies_ns),
            ("allocation", self.allocation_ns),
            ("the rest", self.rest_ns),
        ]
    }

    fn total(&self) -> u64 {
        self.parts().iter().fold(0, |sum, (_, time)| sum.saturating_add(*time))
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// Makes one row of those with the same key.
fn combine<T, K: Hash + Eq>(rows: &mut Vec<T>, key: fn(&T) -> K, absorb: fn(&mut T, T)) {
    let mut places: HashMap<K, usize> = HashMap::new();
    for row in mem::take(rows) {
        let place: usize = *places.entry(key(&row)).or_insert(rows.len());
        match rows.get_mut(place) {
            Some(earlier) => absorb(earlier, row),
            None => rows.push(row),
        }
    }
}

impl Report {
    /// Reads what [`Report::write`] has written as JSON.
    pub fn read(path: &Path) -> io::Result<Self> {
        let refuse =
            |why: String| io::Error::other(format!("it is not a profile's JSON report: {why}"));
        let report: Self =
            serde_json::from_slice(&fs::read(path)?).map_err(|why| refuse(why.to_string()))?;
        if report.format != FORMAT || report.processes.is_empty() {
            return Err(refuse(format!("it has no process in the format `{FORMAT}`")));
        }
        Ok(report)
    }

    /// Adds another process's work. Rows and findings add up, and each process keeps its timelines.
    pub fn merge(&mut self, other: Self) {
        self.format = other.format;
        self.processes.extend(other.processes);
        self.kernels.extend(other.kernels);
        self.copies.extend(other.copies);
        self.findings.extend(other.findings);

        add(&mut self.time.kernels_ns, other.time.kernels_ns);
        add(&mut self.time.copies_ns, other.time.copies_ns);
        add(&mut self.time.allocation_ns, other.time.allocation_ns);
        add(&mut self.time.rest_ns, other.time.rest_ns);
        add(&mut self.time.waste_ns, other.time.waste_ns);

        let key = |it: &KernelRow| [it.line.clone(), it.symbol.clone()];
        combine(&mut self.kernels, key, |sum, row| {
            add(&mut sum.calls, row.calls);
            add(&mut sum.time_ns, row.time_ns);
            add(&mut sum.bytes_in, row.bytes_in);
            add(&mut sum.bytes_out, row.bytes_out);
            sum.is_estimated |= row.is_estimated;
        });
        let key = |it: &Copy| [it.line.clone(), it.name.clone(), it.direction.clone()];
        combine(&mut self.copies, key, |sum, row| {
            add(&mut sum.calls, row.calls);
            add(&mut sum.time_ns, row.time_ns);
            add(&mut sum.bytes, row.bytes);
        });
        let key = |it: &Finding| (it.line.clone(), it.kind.clone(), it.variables.clone());
        combine(&mut self.findings, key, |sum, row| {
            add(&mut sum.count, row.count);
            add(&mut sum.time_ns, row.time_ns);
            add(&mut sum.bytes, row.bytes);
        });
        self.sort();
    }

    /// The costliest of each come first.
    pub(crate) fn sort(&mut self) {
        self.processes.sort_by_key(|it| (it.rank, it.pid));
        self.kernels.sort_by_cached_key(|it| (Reverse(it.time_ns), it.symbol.clone()));
        self.copies
            .sort_by_cached_key(|it| (Reverse(it.time_ns), it.line.clone(), it.name.clone()));
        self.findings.sort_by_cached_key(|it| (Reverse((it.time_ns, it.bytes)), it.line.clone()));
    }

    /// What it is the profile of.
    fn title(&self) -> String {
        let program: &str = self.processes.first().map_or("nothing", |it| &it.program);
        match self.processes.len() {
            0 | 1 => format!("profile of {program}"),
            count => format!("profile of {program}, {count} processes"),
        }
    }

    /// The device with the highest peak of memory.
    fn fullest_device(&self) -> Option<(&Process, &DeviceUse)> {
        let devices =
            self.processes.iter().flat_map(|it| it.devices.iter().map(move |device| (it, device)));
        devices.rev().max_by_key(|(_, device)| device.peak_bytes)
    }

    /// Such as `device 0 (cuda)`, with its process if there are several.
    fn device_name(&self, process: &Process, device: &DeviceUse) -> String {
        let name = format!("device {} ({})", device.number, device.plugin);
        match process.rank {
            _ if self.processes.len() == 1 => name,
            Some(rank) => format!("{name} of rank {rank}"),
            None => format!("{name} of process {}", process.pid),
        }
    }

    /// Writes a page if the name ends in `.html`, and otherwise JSON.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let is_page: bool = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("html"));
        let text: String = if is_page { self.page() } else { serde_json::to_string(self)? + "\n" };
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            let stream = fs::File::options().write(true).open(path)?;
            return offramp_system::stderr::write_unsignalled(&stream, &text);
        }
        if text.len() as u64 > process::file_size_limit() {
            return Err(io::Error::other("it is longer than `ulimit -f` allows"));
        }
        fs::File::create(path)?.write_all(text.as_bytes())
    }
}
