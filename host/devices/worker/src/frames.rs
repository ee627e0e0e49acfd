//! Where a thread is, for the signal handlers of host and worker.

use std::ffi::c_int;

use crate::protocol::Frames;

const FAULT_IS_WRITE: i64 = 2;
const FAULT_IS_FETCH: i64 = 16;

/// The registers of the thread that a signal has interrupted.
pub struct Interrupted<'a>(pub &'a mut libc::ucontext_t);

impl Interrupted<'_> {
    pub fn register(&mut self, name: c_int) -> &mut i64 {
        &mut self.0.uc_mcontext.gregs[name as usize]
    }

    pub fn instruction(&mut self) -> usize {
        *self.register(libc::REG_RIP) as usize
    }

    pub fn is_write(&mut self) -> bool {
        *self.register(libc::REG_ERR) & FAULT_IS_WRITE != 0
    }

    pub fn is_fetch(&mut self) -> bool {
        *self.register(libc::REG_ERR) & FAULT_IS_FETCH != 0
    }

    pub fn frames(&mut self) -> Frames {
        from(Some(self.instruction()))
    }
}

pub fn of_this_thread() -> Frames {
    from(None)
}

/// This thread's frames, from the one that was interrupted at `instruction` if there is one.
fn from(instruction: Option<usize>) -> Frames {
    let mut all = [std::ptr::null_mut(); 2 * size_of::<Frames>() / size_of::<usize>()];
    // SAFETY: the buffer is that long.
    let len = unsafe { libc::backtrace(all.as_mut_ptr(), all.len() as c_int) };
    let mut all = all[..len as usize].iter().map(|frame| frame.addr());
    if instruction.is_some() {
        all.find(|&frame| Some(frame) == instruction);
    }
    // A return address may be the first of the next line.
    let mut calls = instruction.into_iter().chain(all.map(|frame| frame.saturating_sub(1)));
    std::array::from_fn(|_| calls.next().unwrap_or(0))
}
