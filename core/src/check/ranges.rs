//! A set of byte offsets, kept as ranges that neither overlap nor touch.

use alloc::collections::BTreeMap;
use core::ops::Range;

#[derive(Debug, Default)]
pub(super) struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    pub(super) fn insert(&mut self, range: Range<usize>) {
        let Range { mut start, mut end } = range;
        if start >= end {
            return;
        }
        while let Some((&first, &last)) =
            self.0.range(..=end).next_back().filter(|&(_, &last)| last >= start)
        {
            self.0.remove(&first);
            (start, end) = (start.min(first), end.max(last));
        }
        self.0.insert(start, end);
    }

    pub(super) fn remove(&mut self, Range { start, end }: Range<usize>) {
        while let Some((&first, &last)) =
            self.0.range(..end).next_back().filter(|&(_, &last)| last > start && start < end)
        {
            self.0.remove(&first);
            let rest = [(first, start), (end, last)];
            self.0.extend(rest.into_iter().filter(|(from, to)| from < to));
        }
    }

    pub(super) fn contains(&self, offset: usize) -> bool {
        self.0.range(..=offset).next_back().is_some_and(|(_, &end)| offset < end)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }

    /// The offsets below `len` that are not in the set.
    pub(super) fn gaps(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.0.values().copied());
        let ends = self.0.keys().copied().chain([len]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use proptest::prelude::*;

    use super::Ranges;

    proptest! {
        #[test]
        fn it_agrees_with_a_bitmap(
            steps in prop::collection::vec((any::<bool>(), 0..40usize, 0..40usize), 0..30)
        ) {
            let (mut set, mut bits) = (Ranges::default(), [false; 40]);
            for (is_insert, a, b) in steps {
                let range = a.min(b)..a.max(b);
                bits[range.clone()].fill(is_insert);
                if is_insert { set.insert(range) } else { set.remove(range) }
            }
            let with = |bit| (0..40).filter(|&i| bits[i] == bit).collect::<Vec<_>>();
            prop_assert_eq!(set.iter().flatten().collect::<Vec<_>>(), with(true));
            prop_assert_eq!(set.gaps(40).flatten().collect::<Vec<_>>(), with(false));
            prop_assert!((0..40).all(|i| set.contains(i) == bits[i]));
        }
    }
}
