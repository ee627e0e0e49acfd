//! What one thread of the host shares with the compiled code that it runs, and that code's calls back.

use std::cell::{Cell, UnsafeCell};
use std::ffi::CStr;
use std::ops::Range;
use std::sync::LazyLock;
use std::{ptr, slice};

use corosensei::Yielder;
use offramp_jit::checked::Notice;
use offramp_jit::simulated::{BlockRecord, Operation, ThreadRecord};
use offramp_system::arch::FrameRegisters;
use offramp_system::clock;

use crate::crash::{SimCrashCause, SimCrashReport};
use crate::grid::{SimLaunch, coordinates};
use crate::monitor;

/// Why a fiber has come back before its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Suspension {
    /// The records say what for.
    Waiting,
    /// The current thread trapped, or raised a signal.
    Crashed,
    /// The current thread called the intrinsic whose name is at this address.
    Lacking(usize),
}

impl Suspension {
    pub(crate) fn lacking_name(address: usize) -> String {
        // SAFETY: the JIT passes a string of the image, which is still loaded.
        unsafe { CStr::from_ptr(ptr::with_exposed_provenance(address)) }
            .to_string_lossy()
            .into_owned()
    }
}

/// Compiled code knows only the record, which comes first so that it leads to the rest.
#[repr(C)]
pub(crate) struct BlockContext<'a> {
    record: UnsafeCell<BlockRecord>,
    pub(crate) run: &'a SimLaunch<'a>,
    threads: Box<[UnsafeCell<ThreadRecord>]>,
    _saved: Vec<u128>,
    /// These two are the running fiber's.
    pub(crate) yielder: Cell<*const Yielder<(), Suspension>>,
    pub(crate) stack: Cell<(usize, usize)>,
    crash: Cell<SimCrashReport>,
}

thread_local! {
    static RUNNING: Cell<*const BlockContext<'static>> = const { Cell::new(ptr::null()) };
}

impl<'a> BlockContext<'a> {
    pub(crate) fn new(run: &'a SimLaunch<'a>) -> Self {
        let count: u32 = run.grid.threads.iter().product();
        let [x, y, z] = run.grid.threads;
        let indices = (0..z).flat_map(|k| (0..y).flat_map(move |j| (0..x).map(move |i| [i, j, k])));
        let mut threads: Vec<UnsafeCell<ThreadRecord>> = Vec::with_capacity(count as usize);
        threads.extend(indices.zip(0..).map(|(index, number)| {
            UnsafeCell::new(ThreadRecord { number, index, ..ThreadRecord::default() })
        }));

        let bytes: usize = run.kernel.thread_loop.map_or(0, |it| it.saved_bytes as usize);
        let mut saved: Vec<u128> = Vec::with_capacity(bytes.div_ceil(size_of::<u128>()));
        let record = BlockRecord {
            current: ptr::null_mut(),
            end: ptr::null_mut(),
            saved: saved.as_mut_ptr().cast(),
            suspend,
            hidden_arguments: run.hidden_arguments.as_ptr(),
            threads: run.grid.threads,
            index: [0; 3],
            blocks: run.grid.blocks,
            count,
            polls: 0,
            has_changed_memory: 0,
        };
        Self {
            record: UnsafeCell::new(record),
            run,
            threads: threads.into(),
            _saved: saved,
            yielder: Cell::new(ptr::null()),
            stack: Cell::new((0, 0)),
            crash: Cell::default(),
        }
    }

    /// Runs `work`, in which this is the context of any of the kernel's code.
    pub(crate) fn enter(&self, work: impl FnOnce()) {
        // SAFETY: the function only stores the address, which is used until `work` returns.
        unsafe { (self.run.kernel.bind)(self.record.get()) };
        RUNNING.set(ptr::from_ref(self).cast());
        work();
        RUNNING.set(ptr::null());
    }

    /// Compiled code and this thread of the host take turns, so neither sees a change in the middle.
    #[inline]
    fn change<T>(&self, change: impl FnOnce(&mut BlockRecord) -> T) -> T {
        // SAFETY: no other reference to the record outlives a call of this function.
        change(unsafe { &mut *self.record.get() })
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.threads.len()
    }

    #[inline]
    pub(crate) fn thread(&self, number: usize) -> *mut ThreadRecord {
        UnsafeCell::raw_get(self.threads.as_ptr().wrapping_add(number))
    }

    /// # Safety
    /// No thread may run, and this may not be called again, while the result is in use.
    #[expect(clippy::mut_from_ref, reason = "the records are cells that compiled code shares")]
    pub(crate) unsafe fn threads(&self) -> &mut [ThreadRecord] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.thread(0), self.threads.len()) }
    }

    pub(crate) fn begin_block(&self, number: u64) {
        monitor::tell(&Notice::Team);
        self.change(|record| record.index = coordinates(number, record.blocks));
    }

    pub(crate) fn block_index(&self) -> [u32; 3] {
        self.change(|record| record.index)
    }

    /// Begins the turn of the first of `threads`.
    #[inline]
    pub(crate) fn begin_turns(&self, threads: Range<usize>) {
        monitor::tell(&Notice::Turn(threads.start as u32));
        self.change(|record| {
            (record.current, record.end) = (self.thread(threads.start), self.thread(threads.end));
            record.polls = 0;
        });
    }

    /// The number of the thread whose turn it is, or was last.
    #[inline]
    pub(crate) fn current(&self) -> usize {
        (self.change(|record| record.current).addr() - self.thread(0).addr())
            / size_of::<ThreadRecord>()
    }

    /// Whether an atomic access may have changed memory since this was last asked.
    #[inline]
    pub(crate) fn has_changed_memory(&self) -> bool {
        self.change(|record| std::mem::take(&mut record.has_changed_memory) != 0)
    }

    /// What ended the current thread, if it has crashed.
    pub(crate) fn crash(&self) -> SimCrashReport {
        self.crash.get()
    }

    /// The usable part of the running fiber's stack. It is empty between turns.
    fn stack(&self) -> Range<usize> {
        let (start, end) = self.stack.get();
        start..end
    }

    /// # Safety
    /// Only the running fiber may call this.
    #[inline]
    unsafe fn suspend(&self, why: Suspension) {
        let own: *const Yielder<(), Suspension> = self.yielder.get();
        // SAFETY: the yielder lies on the caller's own stack.
        unsafe { (*own).suspend(why) };
        self.yielder.set(own);
    }
}

unsafe extern "C" fn suspend(record: *mut BlockRecord) {
    // SAFETY: compiled code runs on a fiber, and passes the record that `enter` has bound.
    unsafe { (*record.cast::<BlockContext<'_>>()).suspend(Suspension::Waiting) };
}

/// If this thread of the host is running a fiber, records the crash that `describe` gives for its stack,
/// and gives that stack.
pub(crate) fn record_crash(
    describe: impl FnOnce(&Range<usize>) -> SimCrashReport,
) -> Option<Range<usize>> {
    // SAFETY: `enter` keeps the context alive for as long as it is the running one.
    let context = unsafe { RUNNING.get().as_ref() }?;
    let stack: Range<usize> = Some(context.stack()).filter(|stack| !stack.is_empty())?;
    context.crash.set(describe(&stack));
    Some(stack)
}

/// Where a fiber goes on after a signal. It is never resumed.
pub(crate) extern "C" fn leave_crashed() -> ! {
    loop {
        // SAFETY: this runs on a fiber, whose context `enter` keeps alive.
        unsafe { (*RUNNING.get()).suspend(Suspension::Crashed) };
    }
}

/// What an intrinsic calls for what the records do not hold.
pub(crate) extern "C" fn hook(operation: Operation, _site: u32, a: u64, _b: u64, _c: u64) -> u64 {
    static EPOCH: LazyLock<u64> = LazyLock::new(clock::now);
    // SAFETY: an image's code runs only inside `enter`, which keeps the context alive.
    let context: &BlockContext<'_> = unsafe { &*RUNNING.get() };

    let stop: Suspension = match operation {
        Operation::IsPrivate => return context.stack().contains(&(a as usize)).into(),
        Operation::Clock => {
            let epoch: u64 = *EPOCH;
            return clock::now() - epoch;
        }
        Operation::Trap => {
            let start = FrameRegisters::at_frame(a as usize);
            // SAFETY: the range is the usable part of this fiber's stack.
            context
                .crash
                .set(unsafe { SimCrashReport::new(SimCrashCause::Trap, start, &context.stack()) });
            Suspension::Crashed
        }
        Operation::Unsupported => Suspension::Lacking(a as usize),
    };
    // SAFETY: an image's code runs only on a fiber.
    unsafe { context.suspend(stop) };
    0
}
