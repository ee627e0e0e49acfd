//! Rescuing a team whose running threads spin, in the kernel's own code, for one that has not begun.

use std::sync::atomic::Ordering;
use std::time::Duration;

use offramp_system::fork::PerProcess;
use offramp_system::sync::Mutex;
use offramp_system::thread;

use super::team::Team;

/// A team gets all its threads if none has begun in this time.
const PATIENCE: Duration = Duration::from_millis(2);

/// The watchdog ends after this many looks at nothing, so that it never keeps a process awake.
const IDLE_LOOKS: u32 = 100;

struct Watched {
    /// Valid while it is listed.
    team: *const Team<'static>,
    /// Its first unstarted thread at the last look.
    seen: u32,
}

// SAFETY: the watchdog uses a team only as its own threads do.
unsafe impl Send for Watched {}

#[derive(Default)]
struct WatchList {
    teams: Vec<Watched>,
    /// 0 if there is no watchdog.
    looks_left: u32,
}

static LIST: PerProcess<Mutex<WatchList>> = PerProcess::new();

/// Has `team` watched while `run` runs.
pub(super) fn watch(team: &Team<'_>, run: impl FnOnce()) {
    let address: *const Team<'static> = std::ptr::from_ref(team).cast();
    let mut list = LIST.get().lock();
    list.teams.push(Watched { team: address, seen: 0 });
    let is_watched: bool = list.looks_left > 0 || thread::spawn(keep_watch).is_ok();
    list.looks_left = if is_watched { IDLE_LOOKS } else { 0 };
    drop(list);

    if !is_watched {
        team.staff();
    }
    run();
    LIST.get().lock().teams.retain(|watched| watched.team != address);
}

fn keep_watch() {
    loop {
        std::thread::sleep(PATIENCE);
        let mut list = LIST.get().lock();
        for watched in &mut list.teams {
            // SAFETY: the team is listed, and the lock keeps it so.
            let team: &Team<'_> = unsafe { &*watched.team };
            let unstarted: u32 = team.unstarted.load(Ordering::Relaxed);
            if std::mem::replace(&mut watched.seen, unstarted) == unstarted {
                team.staff();
            }
        }

        list.looks_left -= u32::from(list.teams.is_empty());
        if list.looks_left == 0 {
            return;
        }
    }
}
