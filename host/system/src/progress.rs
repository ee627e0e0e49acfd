//! A sign of life during work that can take minutes, so that it is not taken for a hang.
//!
//! It prints whole lines, ever more rarely, since a line that is redrawn would garble the program's own
//! output. The time adds up, so a long run of short launches gets one too.

use std::io::{self, IsTerminal};
use std::ptr;
use std::time::Duration;

use crate::fork::PerProcess;
use crate::sync::Mutex;
use crate::{environment, rank, stderr, thread};

const VARIABLE: &str = "OFFRAMP_PROGRESS";

const TICK: Duration = Duration::from_millis(100);

/// Each later line comes when the time has doubled, or after [`LONGEST_SILENCE`].
const FIRST_LINE: Duration = Duration::from_secs(3);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

/// The ticker ends after this many ticks without work, so that it never keeps a process alive.
const IDLE_TICKS: u32 = 10;

type Describe<'a> = dyn Fn() -> String + Sync + 'a;

/// Valid while it is in [`ProgressState::running`].
struct RunningWork(*const Describe<'static>);

// SAFETY: the function is `Sync`.
unsafe impl Send for RunningWork {}

#[derive(Default)]
struct ProgressState {
    running: Vec<RunningWork>,
    has_ticker: bool,
    /// The ticks that found work running.
    busy: Duration,
    last_line: Duration,
}

impl ProgressState {
    /// Counts a tick, and gives the line if one is due.
    fn tick(&mut self) -> Option<String> {
        let oldest: &RunningWork = self.running.first()?;
        self.busy += TICK;
        if self.busy < self.last_line + self.last_line.clamp(FIRST_LINE, LONGEST_SILENCE) {
            return None;
        }

        self.last_line = self.busy;
        // SAFETY: the work is still in the list.
        let doing: String = unsafe { (*oldest.0)() };
        Some(format!("{}: busy for {} s: {doing}\n", rank::prefix(), self.busy.as_secs()))
    }
}

/// Takes its work off the list, even in a panic.
struct Listed<'a>(&'static Mutex<ProgressState>, &'a Describe<'a>);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.lock().running.retain(|work| !ptr::addr_eq(work.0, self.1));
    }
}

/// Nothing, unless the lines are wanted.
fn state() -> Option<&'static Mutex<ProgressState>> {
    static STATE: PerProcess<Option<Mutex<ProgressState>>> = PerProcess::new();
    let is_wanted = || {
        environment::setting(VARIABLE, "on or off", environment::boolean, &stderr::warn)
            .unwrap_or_else(|| io::stderr().is_terminal())
    };
    STATE.get_or_init(|| is_wanted().then(Mutex::default)).as_ref()
}

/// Runs `work`. Another thread may meanwhile call `describe`, which says what is being done.
pub fn during<T>(describe: &Describe<'_>, work: impl FnOnce() -> T) -> T {
    let Some(state) = state() else { return work() };
    let _listed = Listed(state, describe);

    let mut locked = state.lock();
    // SAFETY: only the lifetime changes, and `Listed` removes the pointer before that ends.
    let erased = unsafe { std::mem::transmute::<&Describe<'_>, &Describe<'static>>(describe) };
    locked.running.push(RunningWork(erased));
    let lacks_ticker: bool = !std::mem::replace(&mut locked.has_ticker, true);
    drop(locked);

    // If no thread can start, the work goes on in silence.
    if lacks_ticker {
        let _ = thread::spawn(move || keep_time(state));
    }
    work()
}

fn keep_time(state: &Mutex<ProgressState>) {
    let mut idle_ticks: u32 = 0;
    loop {
        std::thread::sleep(TICK);
        let mut locked = state.lock();
        idle_ticks = if locked.running.is_empty() { idle_ticks + 1 } else { 0 };
        if idle_ticks == IDLE_TICKS {
            locked.has_ticker = false;
            return;
        }

        // A terminal that is paused must not hold up the work.
        let line: Option<String> = locked.tick();
        drop(locked);
        line.inspect(|line| stderr::write(line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_ever_more_rarely_and_only_work_counts() {
        let mut state = ProgressState::default();
        assert!((0..1000).all(|_| state.tick().is_none()));

        state.running.push(RunningWork(&|| "working".into()));
        let lines: Vec<String> = (0..2200).filter_map(|_| state.tick()).collect();
        let expected = [3, 6, 12, 24, 48, 96, 156, 216];
        assert_eq!(lines, expected.map(|it| format!("offramp: busy for {it} s: working\n")));
    }
}
