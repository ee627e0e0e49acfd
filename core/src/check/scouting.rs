//! After which calls to follow what the host does next. That costs a copy of the process, so it goes by counts.

use hashbrown::HashMap;

use super::SourceSite;

/// Costs are in bytes. A scout costs this, and what the program has mapped, which a `fork` goes through.
const SCOUT_COST: u64 = 8 << 20;

/// Until this is spent, a scout follows every call.
const EAGER: u64 = 128 * SCOUT_COST;

/// Until this is spent, one follows the rounder visits to each place.
const MOST: u64 = 1024 * SCOUT_COST;

/// Each call earns this, and a part of what kernels have used.
const EARNED: u64 = SCOUT_COST / 1024;
const SHARE_OF_USED: u64 = 64;

/// The count of visits to each place, and what has been spent.
#[derive(Debug, Default)]
pub struct Scouting {
    /// Nothing, for a place that is not to be followed again.
    visits: HashMap<SourceSite, Option<u64>>,
    spent: u64,
    has_been_eager: bool,
}

/// Programs look at their data at such steps, which they count from 0 or from 1.
fn is_round(visit: u64) -> bool {
    let is_decimal = |number: u64| number > 0 && number.is_multiple_of(10_u64.pow(number.ilog10()));
    visit.is_power_of_two() || is_decimal(visit) || is_decimal(visit - 1)
}

impl Scouting {
    /// Counts a call at `site`, after which kernels are `ahead` of the host in mappings of so many bytes.
    /// Says whether to look for the results in them.
    pub fn is_due(&mut self, site: SourceSite, ahead: u64) -> bool {
        self.spent = self.spent.saturating_sub(EARNED + ahead / SHARE_OF_USED);
        let Some(visits) = self.visits.entry(site).or_insert(Some(0)) else { return false };
        *visits += 1;

        let is_due: bool = !self.has_been_eager || self.spent < MOST && is_round(*visits);
        self.spend(if is_due { ahead } else { 0 });
        is_due
    }

    /// A scout has run, in a program that has `mapped` so many bytes.
    pub fn has_run(&mut self, mapped: u64) {
        self.spend(SCOUT_COST + mapped);
    }

    /// The scout that followed `site` ran for too long, and may have been waiting for another thread.
    pub fn give_up_on(&mut self, site: SourceSite) {
        self.visits.insert(site, None);
        self.spend(MOST / 8);
    }

    fn spend(&mut self, cost: u64) {
        self.spent += cost;
        self.has_been_eager |= self.spent >= EAGER;
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    fn followed(mapped: u64) -> Vec<u64> {
        let mut scouting = Scouting::default();
        let mut follow = |_: &u64| {
            let is_due: bool = scouting.is_due(SourceSite::default(), 1024);
            is_due.then(|| scouting.has_run(mapped)).is_some()
        };
        (1..=6000).filter(&mut follow).collect()
    }

    #[test]
    fn the_first_visits_are_followed_and_then_the_round_ones() {
        let visits: Vec<u64> = followed(1024);
        assert!(visits.iter().copied().take(128).eq(1..=128));
        assert!([200, 256, 1001, 5000].iter().all(|visit| visits.contains(visit)));
        assert!(visits.len() < 170, "{visits:?}");
    }

    #[test]
    fn more_data_means_fewer_scouts() {
        assert!(followed(1 << 30).len() < 10);
    }
}
