//! What threads have told each other through atomics, locks and their warps, within one kernel.
//!
//! A vector clock would need an entry for each thread of the grid. Here a release is one node, which
//! points to all that its thread knew, and a question is a search that stops at nodes older than the
//! access. Most accesses are recent, so most searches are short.

use alloc::vec::Vec;

use super::Stamp;

/// All that some nodes and their ancestors cover. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Knowledge(u32);

impl Knowledge {
    pub(super) const NONE: Self = Self(0);
}

/// The accesses that a release publishes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Release {
    /// The epoch at which its team began.
    pub(super) team: u32,
    /// The epoch of the team's last barrier. Any thread's earlier accesses are published.
    pub(super) phase: u32,
    /// The last epoch that is published of the threads that release.
    pub(super) epoch: u32,
    /// Those threads are the set bits of `lanes`, counted from this one.
    pub(super) first_thread: u32,
    pub(super) lanes: u64,
}

impl Release {
    fn covers(&self, stamp: Stamp) -> bool {
        let lane: u32 = stamp.thread().wrapping_sub(self.first_thread);
        let is_releaser: bool = self.lanes.checked_shr(lane).is_some_and(|lanes| lanes & 1 != 0);
        stamp.epoch() >= self.team
            && (stamp.epoch() < self.phase || is_releaser && stamp.epoch() <= self.epoch)
    }
}

#[derive(Debug)]
struct KnowledgeNode {
    release: Release,
    parents: [Knowledge; 2],
    /// The newest epoch that it or an ancestor covers.
    newest: u32,
    /// The last search that came here.
    visit: u32,
}

#[derive(Debug, Default)]
pub(super) struct Graph {
    nodes: Vec<KnowledgeNode>,
    searches: u32,
    pending: Vec<Knowledge>,
}

impl Graph {
    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        self.searches = 0;
    }

    fn node(&self, knowledge: Knowledge) -> Option<&KnowledgeNode> {
        self.nodes.get((knowledge.0 as usize).checked_sub(1)?)
    }

    pub(super) fn add(&mut self, release: Release, parents: [Knowledge; 2]) -> Knowledge {
        let ancestors = parents.iter().filter_map(|&parent| Some(self.node(parent)?.newest));
        let newest: u32 = ancestors.fold(release.epoch, u32::max);
        self.nodes.push(KnowledgeNode { release, parents, newest, visit: 0 });
        Knowledge(self.nodes.len() as u32)
    }

    pub(super) fn join(&mut self, one: Knowledge, other: Knowledge) -> Knowledge {
        let (older, newer) = (one.min(other), one.max(other));
        // A thread that spins acquires the same thing again and again.
        let is_implied: bool = older == Knowledge::NONE
            || older == newer
            || self.node(newer).is_some_and(|node| node.parents.contains(&older));
        if is_implied { newer } else { self.add(Release::default(), [older, newer]) }
    }

    pub(super) fn covers(&mut self, knowledge: Knowledge, stamp: Stamp) -> bool {
        self.searches = self.searches.checked_add(1).unwrap_or_else(|| {
            self.nodes.iter_mut().for_each(|node| node.visit = 0);
            1
        });
        self.pending.clear();
        self.pending.push(knowledge);

        while let Some(Knowledge(number)) = self.pending.pop() {
            let Some(node) = self.nodes.get_mut((number as usize).wrapping_sub(1)) else {
                continue;
            };
            if node.visit == self.searches || node.newest < stamp.epoch() {
                continue;
            }
            if node.release.covers(stamp) {
                return true;
            }
            node.visit = self.searches;
            self.pending.extend(node.parents);
        }
        false
    }
}
