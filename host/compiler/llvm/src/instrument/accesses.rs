//! Checking a function's loads, stores and copies, and the uses of what it loads.

use offramp_core::check::shadow::state::UNFILLED;
use offramp_jit::checked::{DYNAMIC_SIZE, Hook, atomic};

use super::Instrumenter;
use super::globals::CONSTANT_MEMORY;
use super::helpers::{widen, word};
use super::places::{offset_of, root_of};
use super::prepare::{GENERATED, UNSET, calls};
use super::stack::{StackFrame, is_bulk_access};
use super::synchronization::ordering_bits;
use super::taint::Taints;
use crate::ir::{Builder, GLOBAL_MEMORY, Opcode, Type, Value, ValueKind};

/// Who knows the state of some bytes.
#[derive(Clone, Copy)]
enum Keeper {
    /// The function itself, at this address. The offset is in the variable.
    Shadow {
        address: Value,
        offset: Value,
    },
    Checker,
    /// They are constant, or the device runtime's, and count as filled.
    Nobody,
}

/// One function's checks, while they are being added.
struct Checks<'a> {
    of: &'a mut Instrumenter,
    frame: &'a StackFrame,
    taints: Taints,
    /// Addresses, each with the first instruction of its checks, and its site.
    addresses: Vec<(Value, Value, Value)>,
}

impl Instrumenter {
    pub(super) fn check_accesses(&mut self, code: &[Value], frame: &StackFrame) {
        let mut checks =
            Checks { of: self, frame, taints: Taints::default(), addresses: Vec::new() };
        // A store needs the taint of a load that may come later in the text.
        code.iter().for_each(|&instruction| checks.check_source(instruction));
        code.iter().for_each(|&instruction| checks.check_sink(instruction));

        for (address, anchor, site) in std::mem::take(&mut checks.addresses) {
            if let Some(taint) = checks.taint_of(address) {
                Builder::before(anchor).call(checks.of.helpers.used, &[site, taint]);
            }
        }
        checks.taints.finish(&self.helpers);
    }
}

/// Whether a load only keeps the neighbours of a bit-field that is being set.
fn keeps_other_bits(load: Value) -> bool {
    let only_user = |value: Value| <[Value; 1]>::try_from(value.users()).ok().map(|[user]| user);
    let is_mask = |it: &Value| it.opcode() == Opcode::AND && it.operands()[1].integer().is_some();
    let Some(user) = only_user(load).filter(is_mask).and_then(only_user) else { return false };
    let last: Option<Value> =
        if user.opcode() == Opcode::OR { only_user(user) } else { Some(user) };
    last.is_some_and(|it| it.opcode() == Opcode::STORE && it.operands()[1] == load.operands()[0])
}

/// Whether a value is what a compare-and-exchange expects, within so many steps.
fn feeds_comparison(value: Value, steps: u32) -> bool {
    value.users().into_iter().any(|user| match user.opcode() {
        Opcode::COMPARE_EXCHANGE => user.operands()[1] == value,
        Opcode::PHI | Opcode::BIT_CAST => steps > 0 && feeds_comparison(user, steps - 1),
        _ => false,
    })
}

/// `byte` in each byte of an integer.
fn repeated(builder: Builder, byte: Value, of: Type) -> Value {
    let all: Value = builder.binary(Opcode::SUBTRACT, of.zero(), of.constant(1));
    let ones: Value = builder.binary(Opcode::UNSIGNED_DIVIDE, all, of.constant(0xFF));
    let byte =
        if byte.type_of() == of { byte } else { builder.cast(Opcode::ZERO_EXTEND, byte, of) };
    builder.binary(Opcode::MULTIPLY, byte, ones)
}

impl Checks<'_> {
    fn taint_of(&mut self, value: Value) -> Option<Value> {
        self.taints.of(&self.of.helpers, value)
    }

    fn ask(&self, before: Value, hook: Hook, site: Value, words: &[Value]) -> Value {
        self.of.helpers.ask(Builder::before(before), hook, site, words)
    }

    /// Checks the bounds of the address in an operand, if its variable is known. Gives the access's site too.
    fn locate(&mut self, access: Value, operand: usize, len: Value) -> (Keeper, Value) {
        let (module, builder, address) =
            (self.of.module, Builder::before(access), access.operands()[operand]);
        let root: Value = root_of(address);
        let global = (root.kind() == ValueKind::VARIABLE).then(|| self.of.describe_global(root));
        let local = self.frame.get(&root);

        let is_parameter: bool = root.kind() == ValueKind::ARGUMENT && {
            let function: Value = access.function();
            let index = function.parameters().iter().position(|&it| it == root);
            index.is_some_and(|index| function.is_passed_by_address(index))
        };
        let is_unkept: bool = is_parameter
            || root.address_space() == CONSTANT_MEMORY && local.is_none()
            || global.as_ref().is_some_and(|it| {
                it.is_exempt || it.is_constant && access.opcode() == Opcode::LOAD
            });
        let bounds: Option<(u32, Value)> = match (local, global) {
            (Some(local), _) => Some((local.number, local.size)),
            (_, Some(it)) if it.size != DYNAMIC_SIZE && it.size > 0 && !it.is_exempt => {
                let size: Value = word(it.size);
                Some((self.of.tables.variable(it), size))
            }
            _ => None,
        };

        let width: u64 = len.integer().unwrap_or(0);
        let writes: bool =
            access.opcode() != Opcode::LOAD && !(is_bulk_access(access) && operand == 1);
        let site: Value =
            self.of.tables.site_of_access(access, bounds.map(|it| it.0), width, writes);
        // This does nothing, and holds a place in front of the rest.
        let anchor: Value = builder.call(self.of.helpers.used, &[site, word(0)]);
        self.addresses.push((address, anchor, site));

        let mut keeper = if is_unkept { Keeper::Nobody } else { Keeper::Checker };
        if let Some((_, size)) = bounds {
            let offset: Value = offset_of(module, builder, address);
            builder.call(self.of.helpers.within, &[site, offset, len, size]);
            if let Some(shadow) = local.and_then(|local| local.shadow) {
                keeper = Keeper::Shadow {
                    address: builder.offset(Type::integer(8), shadow, &[offset]),
                    offset,
                };
            }
        }
        (keeper, site)
    }

    /// Has `access` use the address that the checker gave. Only global memory ever gets another.
    fn redirect(&self, access: Value, operand: usize, answer: Value, field: u32) {
        let of: Type = access.operands()[operand].type_of();
        if [0, GLOBAL_MEMORY].contains(&of.address_space()) {
            let builder = Builder::before(access);
            let given: Value = builder.field(answer, field);
            let opcode = if field == 0 { Opcode::BIT_CAST } else { Opcode::INT_TO_POINTER };
            let given: Value = builder.cast(opcode, given, Type::pointer());
            access.set_operand(operand, builder.cast_pointer(given, of));
        }
    }

    fn check_source(&mut self, instruction: Value) {
        let builder = || Builder::before(instruction);
        let [no, yes] = [0, 1].map(|bit| Type::integer(1).constant(bit));
        if calls(instruction, UNSET) {
            let operands = [instruction.operands()[0], word(0), no, yes];
            self.taints.set(instruction, builder().call(self.of.helpers.named, &operands));
        }
        if instruction.opcode() != Opcode::LOAD || instruction.atomicity().is_some() {
            return;
        }

        let len: u64 = self.of.module.stored_size_of(instruction.type_of());
        let is_followed: bool = !keeps_other_bits(instruction);
        let taint: Value = match self.locate(instruction, 0, word(len)) {
            (Keeper::Nobody, _) => return,
            _ if len == 0 => return,
            (Keeper::Shadow { address, offset }, site) => {
                let (builder, of) = (builder(), Type::integer(8 * len as u32));
                let states: Value = builder.load(of, address);
                states.set_alignment(1);
                let all: Value = repeated(builder, Type::integer(8).constant(UNFILLED.into()), of);
                let (is_clean, is_whole) =
                    (builder.is_equal(states, of.zero()), builder.is_equal(states, all));
                builder.call(self.of.helpers.named, &[site, offset, is_clean, is_whole])
            }
            (Keeper::Checker, site) => {
                let hook = [(4, Hook::Load4), (8, Hook::Load8)].into_iter().find(|it| it.0 == len);
                let words = [instruction.operands()[0], word(len)];
                let answer =
                    self.ask(instruction, hook.map_or(Hook::Load, |it| it.1), site, &words);
                self.redirect(instruction, 0, answer, 0);
                builder().field(answer, 1)
            }
        };
        if is_followed {
            self.taints.set(instruction, taint);
        }
    }

    fn check_sink(&mut self, instruction: Value) {
        let operands: Vec<Value> = instruction.operands();
        match instruction.opcode() {
            Opcode::FENCE => {}
            _ if instruction.atomicity().is_some() => self.check_atomic(instruction),
            Opcode::STORE => self.check_store(instruction),
            Opcode::BRANCH | Opcode::SWITCH => self.check_use(instruction, operands[0], None),
            Opcode::RETURN if !operands.is_empty() => {
                let filter = self.filter_for(!instruction.has_mark(GENERATED));
                self.check_use(instruction, operands[0], filter);
            }
            Opcode::CALL if is_bulk_access(instruction) => self.check_bulk(instruction),
            Opcode::CALL => self.check_call(instruction),
            _ => {}
        }
    }

    /// Which taints make a use of a value that leaves the function. It may be a struct with padding.
    fn filter_for(&self, must_be_set: bool) -> Option<Value> {
        Some(if must_be_set { self.of.helpers.unless_partial } else { self.of.helpers.if_computed })
    }

    fn check_use(&mut self, user: Value, value: Value, filter: Option<Value>) {
        let Some(taint) = self.taint_of(value) else { return };
        let builder = Builder::before(user);
        let taint: Value = filter.map_or(taint, |filter| builder.call(filter, &[taint]));
        builder.call(self.of.helpers.used, &[self.of.tables.site(user, None), taint]);
    }

    fn check_store(&mut self, store: Value) {
        let [value, address] = store.operands()[..] else { return };
        let len: u64 = self.of.module.stored_size_of(value.type_of());
        let taint: Value = self.taint_of(value).unwrap_or(word(0));
        match self.locate(store, 1, word(len)) {
            (Keeper::Nobody, _) => {}
            _ if len == 0 => {}
            (Keeper::Shadow { address, .. }, site) => {
                let builder = Builder::before(store);
                let state: Value = builder.call(self.of.helpers.stored, &[site, taint]);
                builder
                    .add_store(repeated(builder, state, Type::integer(8 * len as u32)), address)
                    .set_alignment(1);
            }
            (Keeper::Checker, site) => {
                let hook =
                    [(4, Hook::Store4), (8, Hook::Store8)].into_iter().find(|it| it.0 == len);
                self.allow_repeat(store, site, len);
                let words = [address, word(len), taint];
                let answer = self.ask(store, hook.map_or(Hook::Store, |it| it.1), site, &words);
                self.allow_repeat(store, site, len);
                self.redirect(store, 1, answer, 0);
            }
        }
    }

    /// The device runtime has every thread store the same value in a team's variable, which spares a barrier.
    /// A store that changes nothing is made to race with no earlier access, and then with no later one.
    fn allow_repeat(&mut self, store: Value, site: Value, len: u64) {
        let [value, address] = store.operands()[..] else { return };
        let (of, root) = (value.type_of(), root_of(address));
        if store.has_mark(GENERATED)
            && root.kind() == ValueKind::VARIABLE
            && root.name().starts_with("__offramp_")
            && self.of.with_runtime
            && !(of.is_struct() || of.is_array())
        {
            let builder = Builder::before(store);
            let bits: Type = if of.is_pointer() { of } else { Type::integer(8 * len as u32) };
            let new: Value = builder.cast(Opcode::BIT_CAST, value, bits);
            let is_same: Value = builder.is_equal(builder.load(bits, address), new);
            self.ask(store, Hook::Repeat, site, &[address, word(len), is_same]);
        }
    }

    /// The checker hears of it afterwards, since other threads may get a turn just before.
    fn check_atomic(&mut self, access: Value) {
        let (Some(atomicity), Some(next)) = (access.atomicity(), access.next_instruction()) else {
            return;
        };
        let operands: Vec<Value> = access.operands();
        let (operand, of, uses) = match access.opcode() {
            Opcode::LOAD => (0, access.type_of(), atomic::READS),
            Opcode::STORE => (1, operands[0].type_of(), atomic::WRITES),
            _ => (0, operands[1].type_of(), atomic::READS | atomic::WRITES),
        };
        for (_, &value) in operands.iter().enumerate().filter(|(index, _)| *index != operand) {
            self.check_use(access, value, self.filter_for(true));
        }

        let (address, len) = (operands[operand], word(self.of.module.stored_size_of(of)));
        let (_, site) = self.locate(access, operand, len);
        let answer: Value =
            self.ask(access, Hook::Locate, site, &[address, len, word(uses as u64)]);
        self.redirect(access, operand, answer, 0);
        let retries: usize = if feeds_comparison(access, 4) { atomic::RETRIES } else { 0 };
        let bits: usize = uses | retries | ordering_bits(access, atomicity);
        self.ask(next, Hook::Atomic, site, &[address, len, word(bits as u64)]);
    }

    fn check_bulk(&mut self, call: Value) {
        let [to, from, len, ..] = call.operands()[..] else { return };
        self.check_use(call, len, None);
        let (builder, filled) = (Builder::before(call), Type::integer(8).zero());
        let len: Value = widen(builder, len);
        let (destination, site) = self.locate(call, 0, len);
        let is_copy: bool = from.type_of().is_pointer();
        let source: Keeper = if is_copy { self.locate(call, 1, len).0 } else { Keeper::Nobody };

        let (hook, words) = match (destination, source) {
            (Keeper::Shadow { address, .. }, Keeper::Nobody) => {
                return builder.fill(address, filled, len);
            }
            (Keeper::Shadow { address: to, .. }, Keeper::Shadow { address: from, .. }) => {
                return builder.move_bytes(to, from, len);
            }
            (Keeper::Shadow { address, .. }, Keeper::Checker) => {
                (Hook::CopyIn, [address, from, len])
            }
            (_, Keeper::Shadow { address, .. }) => (Hook::CopyOut, [to, address, len]),
            (_, Keeper::Checker) => (Hook::Copy, [to, from, len]),
            (_, Keeper::Nobody) => (Hook::Store, [to, len, word(0)]),
        };
        let answer: Value = self.ask(call, hook, site, &words);
        if hook != Hook::CopyIn {
            self.redirect(call, 0, answer, 0);
        }
        if matches!(source, Keeper::Checker) {
            self.redirect(call, 1, answer, 1);
        }
    }

    fn check_call(&mut self, call: Value) {
        let (operands, callee) = (call.operands(), call.called_function());
        let name: String = callee.map(Value::name).unwrap_or_default();
        let Some((&target, arguments)) = operands.split_last() else { return };
        if name.starts_with("llvm.")
            || name.starts_with(UNSET)
            || target.kind() == ValueKind::INLINE_ASSEMBLY
        {
            return;
        }

        if callee.is_none() {
            self.check_use(call, target, None);
            let site: Value = self.of.tables.site(call, None);
            self.ask(call, Hook::Target, site, &[target]);
        }
        let is_foreign: bool = callee.is_some_and(Value::is_declaration);
        for (index, &argument) in arguments.iter().enumerate() {
            let has = |attribute: &str| {
                callee.is_some_and(|it| {
                    index < it.parameters().len() && it.has_parameter_attribute(index, attribute)
                })
            };
            // A region gets the values of the variables that it captures, set or not.
            let must_be_set: bool =
                has("noundef") && !name.contains("omp_outlined") && !call.has_mark(GENERATED);
            if !is_foreign {
                self.check_use(call, argument, self.filter_for(must_be_set));
            }
            if argument.type_of().is_pointer() && (is_foreign || has("byval")) {
                let site: Value = self.of.tables.site(call, None);
                let answer: Value =
                    self.ask(call, Hook::Foreign, site, &[argument, word(is_foreign.into())]);
                self.redirect(call, index, answer, 0);
            }
        }
    }
}
