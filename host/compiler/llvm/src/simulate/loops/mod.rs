//! Making a kernel a loop over its block's threads, so that they need no fibers.
//!
//! A thread runs until it waits, saves what it will need, and the loop takes the next. That is the order
//! in which fibers run, and the simulator sees the same records, so it reports the same faults.
//!
//! ```text
//! entry -> round -> head -> the kernel's start, or a place after a wait
//!            ^       ^            |
//!           done <- next <--------+  at a wait or a return
//! ```

mod calls;
mod private;
mod saving;

use std::mem::offset_of;

use offramp_jit::simulated::{BlockRecord, LOOP_PREFIX, ThreadLoop, ThreadRecord, Wait};

use self::calls::Reach;
use self::private::PrivateLayout;
use self::saving::{Cut, Kept};
use super::intrinsics::OWN_STACK;
use super::records::{self, BLOCK, MEET, THREAD, YIELD, field};
use crate::Result;
use crate::ir::{BasicBlock, Builder, IrModule, Opcode, TargetMachine, Type, Value};

/// What late inlining leaves to a GPU's code generator too. Nothing stronger runs, so that the code still does
/// all that it would there.
const TIDYING: &str = "sroa,sccp,simplifycfg,adce";

/// Converts those of the `kernels` whose code allows it.
pub fn convert(module: IrModule, host: &TargetMachine, kernels: &[Value]) -> Result<()> {
    let waiting = Reach::to(module, &[MEET, YIELD]);
    let meeting = Reach::to(module, &[MEET]);
    let needing_a_stack = Reach::to(module, &[OWN_STACK]);

    let eligible = kernels.iter().copied().filter(|kernel| kernel.calls().is_empty());
    let (mut waiters, straight): (Vec<Value>, Vec<Value>) =
        eligible.partition(|&kernel| waiting.has(kernel));
    // A thread that only has atomics seldom gives up its turn, and until then it needs no fiber.
    waiters.retain(|&kernel| meeting.has(kernel) && !needing_a_stack.has(kernel));
    let waiters: Vec<Value> = calls::inline_waits(module, host, &waiting, waiters)?;

    for kernel in straight.into_iter().chain(waiters) {
        let code: Vec<Value> = kernel.instructions();
        if !private::has_fixed_frame(kernel) || code.iter().any(|it| it.opcode() == Opcode::INVOKE)
        {
            continue;
        }

        private::copy_parameters(module, kernel);
        host.run_on(TIDYING, kernel)?;
        let waits: Vec<Value> = calls_in(kernel, &[MEET, YIELD]);
        if waits.is_empty() || PrivateLayout::of(module, kernel).bytes <= private::MAX_BYTES {
            describe(module, kernel, make_loop(module, host, kernel, &waits)?);
        }
    }
    Ok(())
}

fn calls_in(kernel: Value, names: &[&str]) -> Vec<Value> {
    let is_named = |callee: Value| names.contains(&callee.name().as_str());
    let code = kernel.instructions().into_iter();
    code.filter(|it| it.called_function().is_some_and(is_named)).collect()
}

fn describe(module: IrModule, kernel: Value, ThreadLoop { waits, saved_bytes }: ThreadLoop) {
    let word = Type::integer(32);
    let content: Value =
        word.constant_array(&[waits, saved_bytes].map(|it| word.constant(it.into())));
    let variable: Value =
        module.add_variable(&format!("{LOOP_PREFIX}{}", kernel.name()), content.type_of(), 0);
    variable.set_initializer(Some(content));
    variable.export();
}

fn make_loop(
    module: IrModule,
    host: &TargetMachine,
    kernel: Value,
    waits: &[Value],
) -> Result<ThreadLoop> {
    // The frame is made once, in a block of its own.
    let start: BasicBlock = kernel.blocks()[0];
    let entry = BasicBlock::before(start);
    let once = Builder::at_end_of(entry);
    private::allocas(kernel).into_iter().for_each(|alloca| once.adopt(alloca));
    once.branch(start);

    let cuts: Vec<Cut> =
        if waits.is_empty() { Vec::new() } else { saving::cut(host, kernel, waits)? };
    let kept: Vec<Kept> = saving::kept_variables(kernel, &cuts);
    let layout = PrivateLayout::of(module, kernel);
    let mut returns: Vec<Value> = kernel.instructions();
    returns.retain(|it| it.opcode() == Opcode::RETURN);

    let rounds = Rounds::begin(module, entry)?;
    calls_in(kernel, &[BLOCK]).into_iter().for_each(|call| call.supersede(rounds.block));
    calls_in(kernel, &[THREAD]).into_iter().for_each(|call| call.supersede(rounds.thread));
    for instruction in returns {
        let builder = Builder::before(instruction);
        if !cuts.is_empty() {
            rounds.set(builder, offset_of!(ThreadRecord, wait), Wait::Ended as u64);
        }
        builder.branch(rounds.next);
        instruction.erase();
    }

    let saved_bytes: usize = if cuts.is_empty() {
        Builder::at_end_of(rounds.head).branch(start);
        Builder::at_end_of(rounds.done).finish();
        0
    } else {
        rounds.resume(module, start, &cuts, kept, layout)
    };

    host.run_on("mem2reg,adce", kernel)?;
    Ok(ThreadLoop { waits: cuts.len() as u32, saved_bytes: saved_bytes as u32 })
}

/// The loop round a kernel's body. `head` and `done` have no branch yet.
struct Rounds {
    /// At the end of the entry block.
    once: Builder,
    block: Value,
    thread: Value,
    round: BasicBlock,
    head: BasicBlock,
    next: BasicBlock,
    done: BasicBlock,
}

impl Rounds {
    fn begin(module: IrModule, entry: BasicBlock) -> Result<Self> {
        let round = BasicBlock::after(entry);
        let head = BasicBlock::after(round);
        let next = BasicBlock::after(head);
        let done = BasicBlock::after(next);

        let once: Builder = entry.redirect(round);
        let cursor: Value = once.reserve(Type::pointer());
        let block: Value = records::load_block(module, once)?;
        let current: Value = field(once, block, offset_of!(BlockRecord, current));

        let builder = Builder::at_end_of(round);
        builder.store(builder.load(Type::pointer(), current), cursor);
        let end: Value =
            builder.load(Type::pointer(), field(builder, block, offset_of!(BlockRecord, end)));
        builder.branch(head);

        let thread: Value = Builder::at_end_of(head).load(Type::pointer(), cursor);

        // The record changes before the branch, so that a crash is never put down to the thread before.
        let builder = Builder::at_end_of(next);
        let following: Value = field(builder, thread, size_of::<ThreadRecord>());
        builder.store(following, cursor);
        builder.store(following, current);
        builder.branch_if(builder.is_equal(following, end), done, head);
        Ok(Self { once, block, thread, round, head, next, done })
    }

    fn get(&self, builder: Builder, offset: usize) -> Value {
        builder.load(Type::integer(32), field(builder, self.thread, offset))
    }

    fn set(&self, builder: Builder, offset: usize, value: u64) {
        builder.store(Type::integer(32).constant(value), field(builder, self.thread, offset));
    }

    /// Has each thread go on from where it waited, and gives the bytes that they keep meanwhile.
    fn resume(
        &self,
        module: IrModule,
        start: BasicBlock,
        cuts: &[Cut],
        kept: Vec<Kept>,
        layout: PrivateLayout,
    ) -> usize {
        let (word, once, block) = (Type::integer(32), self.once, self.block);
        let builder = Builder::at_end_of(self.done);
        records::suspend(builder, block);
        builder.branch(self.round);

        let each = Builder::at_end_of(self.head);
        each.store(word.constant(0), field(each, block, offset_of!(BlockRecord, polls)));
        let number: Value = self.get(each, offset_of!(ThreadRecord, number));
        let number: Value = each.resize(number, Type::integer(64));
        layout.place(once, block, each, number);

        let mut cases: Vec<(Value, BasicBlock)> = Vec::new();
        for (resume_at, cut) in (1..).zip(cuts) {
            self.set(
                cut.before.redirect(self.next),
                offset_of!(ThreadRecord, resume_at),
                resume_at,
            );
            cases.push((word.constant(resume_at), cut.after));
        }
        each.switch(self.get(each, offset_of!(ThreadRecord, resume_at)), &cases, start);

        let saved: Value = field(once, block, offset_of!(BlockRecord, saved));
        saving::keep(module, kept, once.load(Type::pointer(), saved), number)
    }
}
