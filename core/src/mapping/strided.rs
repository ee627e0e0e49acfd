//! The contiguous runs of a strided or rectangular array section.

use smallvec::SmallVec;

/// One dimension of a section, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// The distance from the start of this dimension to its first selected element.
    pub offset: usize,
    /// How many elements are selected.
    pub count: usize,
    /// The distance between two selected elements.
    pub stride: usize,
}

/// The byte offset of each run, in order. Every run has the same length.
#[derive(Clone, Debug)]
pub struct Runs {
    /// Each dimension, outermost first, with its current index.
    dimensions: SmallVec<[(Dimension, usize); 4]>,
    next: Option<usize>,
    run_len: usize,
}

impl Runs {
    /// The section whose innermost elements are `run_len` bytes, with dimensions outermost first.
    pub fn new(dimensions: impl IntoIterator<Item = Dimension>, run_len: usize) -> Self {
        let dimensions: SmallVec<[(Dimension, usize); 4]> =
            dimensions.into_iter().map(|dimension| (dimension, 0)).collect();
        let first = dimensions.iter().fold(0, |sum: usize, (d, _)| sum.wrapping_add(d.offset));
        let is_empty = run_len == 0 || dimensions.iter().any(|(d, _)| d.count == 0);
        Self { dimensions, next: (!is_empty).then_some(first), run_len }
    }

    /// The same bytes in as few runs as possible.
    #[must_use]
    pub fn joined(mut self) -> Self {
        while let Some(&(last, _)) = self.dimensions.last()
            && (last.stride == self.run_len || last.count == 1)
            && let Some(run_len) = self.run_len.checked_mul(last.count)
        {
            self.run_len = run_len;
            self.dimensions.pop();
        }
        self
    }

    /// The length of each run.
    pub fn run_len(&self) -> usize {
        self.run_len
    }
}

impl Iterator for Runs {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        let current = self.next.take()?;
        let mut position = current;
        for (dimension, index) in self.dimensions.iter_mut().rev() {
            if *index + 1 < dimension.count {
                *index += 1;
                self.next = Some(position.wrapping_add(dimension.stride));
                break;
            }
            position = position.wrapping_sub(index.wrapping_mul(dimension.stride));
            *index = 0;
        }
        Some(current)
    }
}
