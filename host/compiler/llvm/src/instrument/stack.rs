//! A function's variables, and its place in the thread's call stack.

use std::collections::HashMap;

use offramp_core::check::shadow::state::UNFILLED;
use offramp_jit::checked::{Hook, RED_ZONE, Variable};

use super::Instrumenter;
use super::heap::{ALLOCATE_SHARED, FREE_SHARED};
use super::helpers::{PREFIX, widen, word};
use super::places::{is_step, root_of};
use super::prepare::{UNCHECKED, UNSET, calls};
use super::tables::{local_name, variable_of};
use crate::ir::{Builder, Opcode, Type, Value};

/// A variable on the stack, or one that the compiler has put where other threads could see it.
#[derive(Clone, Copy)]
pub(super) struct Local {
    pub(super) number: u32,
    /// A word, which may not be a constant.
    pub(super) size: Value,
    /// A byte for each of its own, if its address never leaves the function.
    pub(super) shadow: Option<Value>,
}

/// By the instructions that make them.
pub(super) type StackFrame = HashMap<Value, Local>;

pub(super) fn is_shared_variable(instruction: Value) -> bool {
    instruction.called_function().is_some_and(|callee| callee.name() == ALLOCATE_SHARED)
}

pub(super) fn is_bulk_access(instruction: Value) -> bool {
    ["llvm.memcpy", "llvm.memmove", "llvm.memset"].iter().any(|name| calls(instruction, name))
}

/// Whether every use of this address is an access that can be seen here.
fn stays_here(address: Value) -> bool {
    address.users().into_iter().all(|user| match user.opcode() {
        _ if user.atomicity().is_some() => false,
        Opcode::LOAD => true,
        Opcode::STORE => user.operands()[0] != address,
        Opcode::CALL => {
            is_bulk_access(user) || calls(user, "llvm.lifetime.") || calls(user, FREE_SHARED)
        }
        _ => is_step(user) && stays_here(user),
    })
}

impl Instrumenter {
    /// A parameter that is passed by address lies in memory that the checker has not been told of.
    pub(super) fn copy_parameters(&mut self, function: Value) {
        let passed = function.parameters().into_iter().zip(function.passed_types()).enumerate();
        for (index, (parameter, of)) in passed {
            if function.is_passed_by_address(index) {
                let builder = Builder::at_start_of(function);
                let copy: Value = builder.reserve(of);
                copy.rename(&format!("{}.", local_name(parameter)));
                copy.set_alignment(function.parameter_alignment(index).unwrap_or(0).max(16));
                // AMD's kernels have theirs in constant memory, to which no stack address can be cast.
                let generic: Value = builder.cast_pointer(copy, Type::pointer());
                parameter.replace_with(builder.cast_pointer(generic, parameter.type_of()));
                builder.copy(copy, parameter, self.module.size_of(of));
            }
        }
    }

    pub(super) fn lay_out_frame(&mut self, code: &[Value]) -> StackFrame {
        let mut frame = StackFrame::new();
        for &maker in code {
            let builder = || Builder::before(maker);
            let (mut variable, size) = match maker.opcode() {
                Opcode::ALLOCATE => {
                    let variable =
                        variable_of(self.module, &local_name(maker), maker.allocated_type());
                    let (count, each) = (widen(builder(), maker.operands()[0]), variable.size);
                    let element = if count.integer() == Some(1) { variable.element } else { each };
                    let size: Value = builder().binary(Opcode::MULTIPLY, count, word(each));
                    (Variable { element, ..variable }, size)
                }
                _ if is_shared_variable(maker) => (
                    Variable { name: local_name(maker), ..Variable::default() },
                    maker.operands()[0],
                ),
                _ => continue,
            };

            variable.size = size.integer().unwrap_or(0);
            let shadow = (size.integer().is_some() && stays_here(maker)).then(|| {
                Builder::at_entry_of(maker).reserve(Type::integer(8).array(variable.size))
            });
            frame.insert(maker, Local { number: self.tables.variable(variable), size, shadow });
        }
        frame
    }

    /// Keeps the checker's call stack, for a call that has not been inlined.
    pub(super) fn follow_call(&mut self, call: Value) {
        let callee: Option<Value> = call.called_function();
        let is_heap: bool = callee.is_some_and(|it| it.setting(UNCHECKED).is_some());
        let is_leaf: bool =
            callee.is_some_and(|it| it.is_declaration() || it.name().starts_with(PREFIX));
        if is_leaf || is_shared_variable(call) || calls(call, FREE_SHARED) {
            return;
        }

        call.forget_memory_effects(true);
        if call.debug_location().is_some() || is_heap {
            let site: Value = self.tables.site(call, None);
            self.bracket(call, site);
        }
    }

    fn bracket(&self, call: Value, site: Value) {
        self.helpers.ask(Builder::before(call), Hook::Call, site, &[]);
        if let Some(next) = call.next_instruction() {
            self.helpers.ask(Builder::before(next), Hook::Return, site, &[]);
        }
    }

    /// Brings each variable to life and ends it, once nothing more looks at the function's own `code`.
    pub(super) fn finish_frame(&mut self, function: Value, code: &[Value], frame: StackFrame) {
        let mut births: HashMap<Value, Vec<Value>> = HashMap::new();
        let mut spent: Vec<Value> = Vec::new();
        for &call in code.iter().filter(|it| it.opcode() == Opcode::CALL) {
            let root = || root_of(call.operands()[0]);
            let is_on_stack = || frame.get(&root()).is_some_and(|local| local.shadow.is_some());
            if calls(call, "llvm.lifetime.start") {
                births.entry(root()).or_default().push(call);
            }
            // Without these marks no two variables share their bytes.
            if calls(call, "llvm.lifetime.") || calls(call, FREE_SHARED) && is_on_stack() {
                spent.push(call);
            } else if calls(call, UNSET) {
                call.replace_with(call.type_of().zero());
                spent.push(call);
            }
        }

        let mut has_pushed: bool = false;
        for (&maker, &local) in code.iter().filter_map(|maker| frame.get_key_value(maker)) {
            let births: &[Value] = births.get(&maker).map_or(&[], Vec::as_slice);
            let site: Value = self.tables.site(maker, Some(local.number));
            match (local.shadow, is_shared_variable(maker)) {
                (Some(shadow), is_shared) => {
                    let unfilled: Value = Type::integer(8).constant(UNFILLED.into());
                    for &birth in [maker].iter().chain(births) {
                        Builder::before(birth).fill(shadow, unfilled, local.size);
                    }
                    if is_shared {
                        let own = Builder::at_entry_of(maker).reserve(shadow.allocated_type());
                        own.set_alignment(16);
                        maker.supersede(Builder::before(maker).cast_pointer(own, maker.type_of()));
                    }
                }
                (None, true) => self.bracket(maker, site),
                (None, false) => {
                    let padded: Value = self.pad(maker, local.size);
                    for &birth in [maker].iter().chain(births) {
                        self.helpers.ask(
                            Builder::before(birth),
                            Hook::Push,
                            site,
                            &[padded, local.size],
                        );
                    }
                    spent.push(maker);
                    has_pushed = true;
                }
            }
        }

        if has_pushed {
            let none: Value = Type::integer(32).constant(0);
            let start = Builder::at_start_of(function);
            let depth: Value = start.field(self.helpers.ask(start, Hook::Push, none, &[]), 1);
            for exit in
                function.instructions().into_iter().filter(|it| it.opcode() == Opcode::RETURN)
            {
                self.helpers.ask(Builder::before(exit), Hook::Pop, none, &[depth]);
            }
        }
        spent.into_iter().for_each(Value::erase);
    }

    /// Moves a variable in between two red zones, and gives its new address.
    fn pad(&self, variable: Value, size: Value) -> Value {
        let (builder, byte) = (Builder::before(variable), Type::integer(8));
        let margin: u64 = u64::from(variable.alignment()).max(RED_ZONE as u64);
        let room = builder.reserve_array(byte, builder.binary(Opcode::ADD, size, word(2 * margin)));
        room.set_alignment(variable.alignment().max(16));
        let inside: Value = builder.offset(byte, room, &[word(margin)]);
        let inside: Value = builder.cast_pointer(inside, variable.type_of());
        variable.replace_with(inside);
        inside
    }
}
