//! How much stack to give the threads of a kernel whose compiler could not work that out.
//!
//! That is so if it recurses, calls through a pointer or has a frame of no fixed size. A driver then gives
//! it 1 KiB. More costs memory for every resident thread: about 0.28 GB for each KiB on an H100.

use alloc::vec;
use alloc::vec::Vec;
use core::mem;

/// A chain of calls is taken to be no worse than this many of the largest frames.
const LONGEST_CHAIN: usize = 16;

/// What is added for recursion.
const SPARE: usize = 2 << 10;

/// A code object records no frames, but only the part of each kernel's stack that direct calls make.
const SPARE_ON_AMD: usize = 6 << 10;

/// The least for a code object that says nothing of the rest.
const USUAL_ON_AMD: usize = 16 << 10;

/// Offramp's linker and JIT give a code object a variable whose name is this and a number: the most stack
/// that a call through a pointer takes.
pub const INDIRECT_NOTE_PREFIX: &str = "__offramp_indirect_stack_";

/// What a frame gains in saved and spilled registers when PTX is compiled.
pub const SAVED_REGISTERS: usize = 128;

const GRAIN: usize = 1 << 10;

fn rounded(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(GRAIN).unwrap_or(bytes)
}

/// For an NVIDIA kernel with this frame, in an image whose other functions have those.
pub fn on_nvidia(kernel: usize, mut functions: Vec<usize>) -> usize {
    functions.sort_unstable();
    let chain = functions.into_iter().rev().take(LONGEST_CHAIN);
    rounded(chain.chain([kernel]).fold(SPARE, usize::saturating_add))
}

/// For an AMD kernel whose direct calls take this much, and whose indirect ones take that.
pub fn on_amd(direct: usize, indirect: Option<usize>) -> usize {
    let wanted: usize = direct.saturating_add(indirect.unwrap_or(0)).saturating_add(SPARE_ON_AMD);
    rounded(if indirect.is_some() { wanted } else { wanted.max(USUAL_ON_AMD) })
}

/// For each function, the most stack that a call of it takes, or nothing if it can reach a recursion.
/// `calls` lists pairs of a caller and a callee, by their places in `frames`.
pub fn depths(frames: &[usize], calls: &[(usize, usize)]) -> Vec<Option<usize>> {
    let mut callers: Vec<Vec<usize>> = vec![Vec::new(); frames.len()];
    let mut unsettled: Vec<usize> = vec![0; frames.len()];
    for &(caller, callee) in calls {
        callers[callee].push(caller);
        unsettled[caller] += 1;
    }

    // A function is settled once all its callees are, which never happens in a cycle or above one.
    let (mut below, mut depths) = (vec![0; frames.len()], vec![None; frames.len()]);
    let mut ready: Vec<usize> = (0..frames.len()).filter(|&it| unsettled[it] == 0).collect();
    while let Some(function) = ready.pop() {
        let depth: usize = frames[function].saturating_add(below[function]);
        depths[function] = Some(depth);
        for &caller in &callers[function] {
            below[caller] = depth.max(below[caller]);
            unsettled[caller] -= 1;
            ready.extend((unsettled[caller] == 0).then_some(caller));
        }
    }
    depths
}

/// For each function, the most stack that a call of it takes before any function is entered a second time.
pub fn depths_without_recursion(frames: &[usize], calls: &[(usize, usize)]) -> Vec<usize> {
    let mut callees: Vec<Vec<usize>> = vec![Vec::new(); frames.len()];
    calls.iter().for_each(|&(caller, callee)| callees[caller].push(callee));

    // A function on the path has no depth yet, so a call back to it adds nothing.
    let (mut depths, mut is_seen) = (vec![0; frames.len()], vec![false; frames.len()]);
    let mut path: Vec<(usize, usize)> = Vec::new();
    for root in 0..frames.len() {
        path.extend((!mem::replace(&mut is_seen[root], true)).then_some((root, 0)));
        while let Some((function, next)) = path.pop() {
            if let Some(&callee) = callees[function].get(next) {
                path.push((function, next + 1));
                path.extend((!mem::replace(&mut is_seen[callee], true)).then_some((callee, 0)));
            } else {
                let below = callees[function].iter().map(|&callee| depths[callee]).max();
                depths[function] = frames[function].saturating_add(below.unwrap_or(0));
            }
        }
    }
    depths
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_frames_above_and_below_a_recursion_count_once() {
        let calls = [(0, 1), (1, 2), (2, 2), (2, 3)];
        assert_eq!(
            super::depths_without_recursion(&[1, 10, 100, 1000], &calls),
            [1111, 1110, 1100, 1000]
        );
    }

    #[test]
    fn a_depth_is_the_worst_chain_unless_a_cycle_is_below() {
        let calls = [(0, 1), (0, 2), (2, 1), (3, 4), (4, 4), (3, 0)];
        assert_eq!(
            super::depths(&[1, 10, 100, 0, 0], &calls),
            [Some(111), Some(10), Some(110), None, None]
        );
    }
}
