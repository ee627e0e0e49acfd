//! Which of a thread's `nowait` constructs may still be running, by their `depend` clauses.
//!
//! The checker runs each such construct at once. It is *pending* until the program has waited for it, and
//! whatever does not depend on it meanwhile counts as running beside it.

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;

/// With more than this pending, the oldest counts as finished.
const MAX_PENDING: usize = 256;

/// One item of a `depend` clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DependItem {
    /// `in`.
    Reads(usize),
    /// `out` and its kin.
    Writes(usize),
    /// `omp_all_memory`.
    Everything,
}

impl DependItem {
    fn orders(self, other: Self) -> bool {
        match (self, other) {
            (Self::Everything, _) | (_, Self::Everything) => true,
            (Self::Reads(_), Self::Reads(_)) => false,
            (Self::Reads(one) | Self::Writes(one), Self::Reads(other) | Self::Writes(other)) => {
                one == other
            }
        }
    }
}

#[derive(Debug)]
struct OrderedTask<T> {
    number: u64,
    dependences: Vec<DependItem>,
    /// All that it comes after, however indirectly.
    after: BTreeSet<u64>,
    record: T,
}

/// The pending constructs, each with the caller's record of what it did.
#[derive(Debug, Default)]
pub struct Pending<T> {
    tasks: VecDeque<OrderedTask<T>>,
    count: u64,
    /// Whether the last of them is being run.
    is_running: bool,
}

impl<T: Default> Pending<T> {
    fn predecessors(&self, dependences: &[DependItem]) -> BTreeSet<u64> {
        let mut found: BTreeSet<u64> = BTreeSet::new();
        for task in self.tasks.iter().rev() {
            let is_named = |own: &DependItem| dependences.iter().any(|it| it.orders(*own));
            if !found.contains(&task.number) && task.dependences.iter().any(is_named) {
                found.insert(task.number);
                found.extend(task.after.range(self.tasks[0].number..));
            }
        }
        found
    }

    /// A construct with these dependences starts.
    pub fn begin(&mut self, dependences: Vec<DependItem>) {
        if self.tasks.len() == MAX_PENDING {
            self.tasks.pop_front();
        }
        let after: BTreeSet<u64> = self.predecessors(&dependences);
        self.tasks.push_back(OrderedTask {
            number: self.count,
            dependences,
            after,
            record: T::default(),
        });
        self.count += 1;
        self.is_running = true;
    }

    /// That construct has been run.
    pub fn end(&mut self) {
        self.is_running = false;
    }

    /// The record of the construct that is being run.
    pub fn running(&mut self) -> Option<&mut T> {
        self.tasks.back_mut().filter(|_| self.is_running).map(|task| &mut task.record)
    }

    /// The program waits for all that these dependences come after.
    pub fn wait_for(&mut self, dependences: &[DependItem]) {
        let finished: BTreeSet<u64> = self.predecessors(dependences);
        let running: Option<u64> = self.is_running.then(|| self.count - 1);
        self.tasks.retain(|task| !finished.contains(&task.number) || Some(task.number) == running);
    }

    /// The program may have waited for any but the one that is being run.
    pub fn wait(&mut self) {
        self.tasks.drain(..self.earlier());
    }

    /// How many there are, without one that is being run.
    pub fn earlier(&self) -> usize {
        self.tasks.len() - usize::from(self.is_running)
    }

    /// Whether there is none at all.
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Those that may run beside what the thread is doing now.
    pub fn beside(&self) -> impl Iterator<Item = &T> {
        let running: Option<&OrderedTask<T>> = self.tasks.back().filter(|_| self.is_running);
        let is_beside = move |task: &&OrderedTask<T>| {
            running.is_none_or(|it| it.number != task.number && !it.after.contains(&task.number))
        };
        self.tasks.iter().filter(is_beside).map(|task| &task.record)
    }
}

#[cfg(test)]
mod tests {
    use super::DependItem::{Everything, Reads, Writes};
    use super::*;

    /// Runs a construct called `name`, and gives the names of those beside it.
    fn run(pending: &mut Pending<char>, name: char, dependences: &[DependItem]) -> Vec<char> {
        pending.begin(dependences.into());
        *pending.running().unwrap() = name;
        let beside = pending.beside().copied().collect();
        pending.end();
        beside
    }

    #[test]
    fn dependences_order_constructs_however_indirectly() {
        let pending = &mut Pending::default();
        assert_eq!(run(pending, 'a', &[Writes(1)]), []);
        assert_eq!(run(pending, 'b', &[Reads(1), Writes(2)]), []);
        assert_eq!(run(pending, 'c', &[Reads(1)]), ['b']);
        assert_eq!(run(pending, 'd', &[Reads(2)]), ['c']);
        assert_eq!(run(pending, 'e', &[]), ['a', 'b', 'c', 'd']);
        assert_eq!(run(pending, 'f', &[Everything]), ['e']);
    }

    #[test]
    fn a_wait_ends_only_what_it_names() {
        let pending = &mut Pending::default();
        run(pending, 'a', &[Writes(1)]);
        run(pending, 'b', &[Reads(1), Writes(2)]);
        run(pending, 'c', &[Writes(3)]);
        pending.wait_for(&[Reads(2)]);
        assert!(pending.beside().eq(&['c']));
        pending.wait();
        assert_eq!(pending.earlier(), 0);
    }
}
