//! What one device did over time, in room that does not grow with the length of the run.

use std::mem;

use hashbrown::HashMap;
use offramp_runtime::internal::Movement;

use crate::report::{DeviceUse, Stretch};

/// With this many spans or points, neighbours are joined until half are left.
const MOST: usize = 2048;

/// What stands for the names of spans that were joined, if they differ.
const SEVERAL: &str = "(several)";

/// A kernel's or a variable's name, and for the latter the way that it moved.
type Name = (&'static str, Option<Movement>);

#[derive(Default)]
pub(super) struct Track {
    spans: Vec<Stretch<Name>>,
    /// Spans that fit in this many nanoseconds together are one.
    resolution: u64,
}

impl Track {
    pub(super) fn add(&mut self, name: Name, start_ns: u64, busy_ns: u64) {
        self.push(Stretch { name, start_ns, end_ns: start_ns + busy_ns, busy_ns, calls: 1 });
        if self.spans.len() < MOST {
            return;
        }

        // Threads finish out of order.
        self.spans.sort_by_key(|span| span.start_ns);
        while self.spans.len() > MOST / 2 {
            self.resolution = (2 * self.resolution).max(1000);
            mem::take(&mut self.spans).into_iter().for_each(|span| self.push(span));
        }
    }

    fn push(&mut self, span: Stretch<Name>) {
        let bounds =
            |last: &Stretch<Name>| (last.start_ns.min(span.start_ns), last.end_ns.max(span.end_ns));
        match self.spans.last_mut().map(|last| (bounds(last), last)) {
            Some(((start_ns, end_ns), last)) if end_ns - start_ns < self.resolution => {
                let name: Name = if last.name == span.name { span.name } else { (SEVERAL, None) };
                let (busy_ns, calls) = (last.busy_ns + span.busy_ns, last.calls + span.calls);
                *last = Stretch { name, start_ns, end_ns, busy_ns, calls };
            }
            _ => self.spans.push(span),
        }
    }

    fn finished(&self) -> Vec<Stretch<String>> {
        let named =
            |&Stretch { name: (name, action), start_ns, end_ns, busy_ns, calls }: &Stretch<
                Name,
            >| {
                let name: String =
                    action.map_or_else(|| name.into(), |it| format!("{name} {}", it.name()));
                Stretch { name, start_ns, end_ns, busy_ns, calls }
            };
        self.spans.iter().map(named).collect()
    }
}

#[derive(Default)]
pub(super) struct DeviceHistory {
    plugin: String,
    pub(super) kernels: Track,
    pub(super) copies: Track,
    /// The size of each mapping and block, by its address on the device.
    blocks: HashMap<usize, u64>,
    bytes: u64,
    peak: u64,
    memory: Vec<[u64; 2]>,
    /// Of the changes within this many nanoseconds, only the highest is kept.
    resolution: u64,
}

impl DeviceHistory {
    pub(super) fn of(plugin: &str) -> Self {
        Self { plugin: plugin.into(), ..Self::default() }
    }

    pub(super) fn allocated(&mut self, time: u64, address: usize, len: usize) {
        self.bytes += len as u64;
        self.bytes -= self.blocks.insert(address, len as u64).unwrap_or(0);
        self.peak = self.peak.max(self.bytes);
        self.note_memory(time);
    }

    pub(super) fn freed(&mut self, time: u64, address: usize) {
        self.bytes -= self.blocks.remove(&address).unwrap_or(0);
        self.note_memory(time);
    }

    fn note_memory(&mut self, time: u64) {
        self.push([time, self.bytes]);
        while self.memory.len() >= MOST {
            self.resolution = (2 * self.resolution).max(1000);
            mem::take(&mut self.memory).into_iter().for_each(|point| self.push(point));
        }
    }

    /// The last point stays as it is, since its level may last long.
    fn push(&mut self, point: [u64; 2]) {
        match &mut self.memory[..] {
            [.., [start, highest], last] if point[0].saturating_sub(*start) < self.resolution => {
                *highest = last[1].max(*highest);
                *last = point;
            }
            _ => self.memory.push(point),
        }
    }

    pub(super) fn finished(&self, number: usize) -> DeviceUse {
        DeviceUse {
            number,
            plugin: self.plugin.clone(),
            peak_bytes: self.peak,
            memory: self.memory.clone(),
            kernels: self.kernels.finished(),
            copies: self.copies.finished(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_totals_and_its_peak_in_bounded_room() {
        let mut history = DeviceHistory::default();
        for step in 0..100_000 {
            history.allocated(step * 5000, 64, if step == 777 { 9000 } else { 100 });
            history.kernels.add(("step", None), step * 5000, 3000);
            history.freed(step * 5000 + 4000, 64);
        }

        let DeviceUse { kernels, memory, peak_bytes, .. } = history.finished(0);
        assert!(kernels.len() < MOST && memory.len() < MOST && kernels.len() > MOST / 8);
        assert_eq!(kernels.iter().map(|span| span.calls).sum::<u64>(), 100_000);
        assert_eq!(kernels.iter().map(|span| span.busy_ns).sum::<u64>(), 300_000_000);
        assert_eq!((peak_bytes, memory.iter().map(|point| point[1]).max()), (9000, Some(9000)));
        assert_eq!(memory.last().map(|point| point[1]), Some(0));
    }
}
