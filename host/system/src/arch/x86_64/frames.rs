//! Finding a thread's callers by its frame pointers, which needs no unwind tables and takes no lock.

use std::ops::Range;
use std::ptr;

const WORD: usize = size_of::<usize>();

/// How far above the top of the stack a lost frame pointer is looked for.
const SEARCH_BYTES: usize = 4 << 10;

/// Where a walk starts.
#[derive(Clone, Copy, Debug)]
pub struct FrameRegisters {
    pub(super) frame: usize,
    /// The instruction and stack pointer, if a signal stopped the thread.
    pub(super) interrupted: Option<(usize, usize)>,
}

impl FrameRegisters {
    /// Starts with the caller of the function whose frame address is `frame`.
    pub fn at_frame(frame: usize) -> Self {
        Self { frame, interrupted: None }
    }
}

/// An address within each of the innermost calls, and then zeros. Nothing outside `stack` is read.
///
/// # Safety
/// All of `stack` must be readable.
pub unsafe fn walk_frames<const N: usize>(
    start: FrameRegisters,
    stack: &Range<usize>,
) -> [usize; N] {
    let word = |address: usize| {
        // SAFETY: the word lies in the stack, which the caller says is readable.
        let read = || unsafe { ptr::with_exposed_provenance::<usize>(address).read_unaligned() };
        (stack.start..stack.end - WORD).contains(&address).then(read)
    };

    // A function of the C library may have no frame, and its caller is then on top of the stack.
    let innermost = start.interrupted.map(|(at, top)| [at, word(top).unwrap_or(0).wrapping_sub(1)]);

    // Such code may also keep something else in the register. The frame pointer is then saved near the
    // top of the stack, and is known by pointing to another, further up.
    let above = |at: usize| word(at).filter(|next| (at + 1..stack.end).contains(next));
    let saved_near = |top: usize| {
        let words = (top..top.saturating_add(SEARCH_BYTES)).step_by(WORD);
        words.filter_map(above).find(|&frame| above(frame).is_some())
    };
    let lost = start.interrupted.filter(|_| word(start.frame).is_none());
    let first: usize = lost.and_then(|(_, top)| saved_near(top)).unwrap_or(start.frame);

    let callers = std::iter::successors(Some(first), |&frame| word(frame))
        .map_while(|frame| Some(word(frame.checked_add(WORD)?)?.wrapping_sub(1)));
    let mut calls = innermost.into_iter().flatten().chain(callers).fuse();
    std::array::from_fn(|_| calls.next().unwrap_or(0))
}
