//! Sizes and places in three dimensions.

/// A size or a place, in up to three dimensions. Neighbours in `x` are neighbours in memory.
///
/// A size converts from `usize`, `[usize; 2]` or `[usize; 3]`, with 1 on the axes left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Xyz {
    /// The column.
    pub x: usize,
    /// The row.
    pub y: usize,
    /// The layer.
    pub z: usize,
}

impl Xyz {
    #[inline(always)]
    pub(crate) fn widen([x, y, z]: [u32; 3]) -> Self {
        Self { x: x as usize, y: y as usize, z: z as usize }
    }
}

impl From<usize> for Xyz {
    #[inline]
    fn from(x: usize) -> Self {
        Self { x, y: 1, z: 1 }
    }
}

impl From<[usize; 2]> for Xyz {
    #[inline]
    fn from([x, y]: [usize; 2]) -> Self {
        Self { x, y, z: 1 }
    }
}

impl From<[usize; 3]> for Xyz {
    #[inline]
    fn from([x, y, z]: [usize; 3]) -> Self {
        Self { x, y, z }
    }
}
