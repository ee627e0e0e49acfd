//! The registers that a signal handler is given.

use std::ffi::c_int;

use super::frames::FrameRegisters;

const FAULT_IS_WRITE: usize = 2;
const FAULT_IS_FETCH: usize = 16;
const TRAP_FLAG: usize = 0x100;

/// The thread that a signal has interrupted. It goes on with whatever is changed here.
pub struct Interrupted<'a>(&'a mut libc::ucontext_t);

impl<'a> Interrupted<'a> {
    pub(crate) fn new(context: &'a mut libc::ucontext_t) -> Self {
        Self(context)
    }

    pub(crate) fn context(&mut self) -> &mut libc::ucontext_t {
        self.0
    }

    fn get(&self, register: c_int) -> usize {
        self.0.uc_mcontext.gregs[register as usize] as usize
    }

    pub(super) fn set(&mut self, register: c_int, value: usize) {
        self.0.uc_mcontext.gregs[register as usize] = value as i64;
    }

    /// The address of the instruction that it was about to run.
    pub fn instruction(&self) -> usize {
        self.get(libc::REG_RIP)
    }

    /// The top of its stack.
    pub fn stack_pointer(&self) -> usize {
        self.get(libc::REG_RSP)
    }

    /// Where a walk of its frame pointers starts.
    pub fn frame_registers(&self) -> FrameRegisters {
        let interrupted = Some((self.instruction(), self.stack_pointer()));
        FrameRegisters { frame: self.get(libc::REG_RBP), interrupted }
    }

    /// Whether the access that faulted was a write.
    pub fn is_write(&self) -> bool {
        self.get(libc::REG_ERR) & FAULT_IS_WRITE != 0
    }

    /// Whether the access that faulted was the fetch of an instruction.
    pub fn is_fetch(&self) -> bool {
        self.get(libc::REG_ERR) & FAULT_IS_FETCH != 0
    }

    /// Where the call that it has just made would return to.
    ///
    /// # Safety
    /// It must have run nothing since that call, as when the [fetch](Self::is_fetch) faulted.
    pub unsafe fn return_address(&self) -> usize {
        // SAFETY: the call has just pushed that word.
        unsafe { std::ptr::with_exposed_provenance::<usize>(self.stack_pointer()).read() }
    }

    /// The number and arguments of the system call that a filter has just refused it.
    pub(crate) fn system_call(&self) -> (usize, [usize; 4]) {
        let arguments = [libc::REG_RDI, libc::REG_RSI, libc::REG_RDX, libc::REG_R10];
        (self.get(libc::REG_RAX), arguments.map(|register| self.get(register)))
    }

    /// Sets what that call gives.
    pub(crate) fn set_result(&mut self, result: usize) {
        self.set(libc::REG_RAX, result);
    }

    /// Whether it gets a `SIGTRAP` after each instruction from now on.
    pub fn set_single_stepping(&mut self, is_on: bool) {
        let others: usize = self.get(libc::REG_EFL) & !TRAP_FLAG;
        self.set(libc::REG_EFL, if is_on { others | TRAP_FLAG } else { others });
    }

    /// Makes it go on as if it had called `function`, on a stack that grows down from about `stack_top`.
    ///
    /// # Safety
    /// That stack must be free, and the thread's present frames fit to be abandoned.
    pub unsafe fn divert(&mut self, function: extern "C" fn() -> !, stack_top: usize) {
        self.set(libc::REG_RIP, function as usize);
        self.set(libc::REG_RSP, (stack_top & !15) - size_of::<usize>());
    }
}
