//! Workers for flang's generic kernels.
//!
//! flang 22 leaves a team's variables on the main thread's stack, which no other thread can read, and
//! writes no wrapper through which a worker could run a region. Either the main thread must then run
//! every region alone, or all threads run the serial code too, each on copies of its own. This gives
//! such a kernel the form that clang's have.

use std::collections::HashSet;

use offramp_device_protocol::{MODE_GENERIC, MODE_SPMD};

use super::Repair;
use super::configuration::{Configuration, Field};
use crate::ir::{Builder, IrModule, Linkage, Opcode, Type, Value, ValueKind};

const FORK: &str = "__kmpc_parallel_60";

/// The optimiser takes it that this starts no region, and would dismiss the workers. It does not know
/// the second name, and so looks inside.
const DISTRIBUTE: &str = "__kmpc_distribute_static_loop_";
const OPEN_DISTRIBUTE: &str = "__kmpc_open_distribute_static_loop_";

// The arguments of [`FORK`].
const CONDITION: usize = 2;
const REGION: usize = 5;
const WRAPPER: usize = 6;
const ARGUMENTS: usize = 7;
const COUNT: usize = 8;

/// What the runtime can call a region with.
const MAX_WORDS: u64 = 127;

/// It is for AMD, since flang's code for NVIDIA is never bitcode.
pub fn enlist(module: IrModule) -> Repair {
    // An image with version 0.1.0 of the runtime linked in lacks the `distribute` that this needs.
    let is_usable = |fork: &Value| {
        fork.is_declaration() || module.function(&format!("{OPEN_DISTRIBUTE}4")).is_some()
    };
    let Some(fork) = module.function(FORK).filter(is_usable) else { return Repair::NotNeeded };
    let is_bare = |call: &Value| {
        call.operands().get(WRAPPER).is_some_and(|it| it.kind() == ValueKind::NULL_POINTER)
    };
    let bare: Vec<Value> = fork.calls().into_iter().filter(is_bare).collect();

    let mut forking: HashSet<Value> = HashSet::new();
    for configuration in Configuration::all(module) {
        let mut serial = Serial {
            bare: &bare,
            fork,
            visited: HashSet::new(),
            forking: Vec::new(),
            distributes: false,
        };
        let forks = serial.visit(configuration.kernel);
        let needs_workers = match configuration.get(Field::Mode).unwrap_or(0) as u8 {
            MODE_GENERIC => true,
            // flang goes by the constructs alone, and overlooks the statements around them.
            MODE_SPMD => {
                is_lone_loop(module, &serial)
                    && serial.forking.iter().any(|&it| has_effects(it, &serial))
            }
            // flang's own mixed mode comes with its `distribute`. The optimiser's has guards, and stays.
            _ => serial.distributes,
        };
        if forks && needs_workers {
            configuration.set(Field::Mode, MODE_GENERIC.into());
            configuration.set(Field::NeedsWorkerLoop, 1);
            forking.extend(serial.forking);
        }
    }

    // In the module's order, so that one image always gives the same code.
    for function in module.functions().into_iter().filter(|it| forking.contains(it)) {
        share_variables(module, function);
        function
            .instructions()
            .into_iter()
            .for_each(|instruction| open_distribute(module, instruction));
        function
            .instructions()
            .into_iter()
            .filter(|it| bare.contains(it))
            .for_each(|call| _ = wrap(module, call));
    }
    Repair::made_if(!forking.is_empty())
}

/// A search of the code that a kernel's main thread runs outside any region.
struct Serial<'a> {
    fork: Value,
    bare: &'a [Value],
    visited: HashSet<Value>,
    /// The functions that are running when a region starts.
    forking: Vec<Value>,
    distributes: bool,
}

impl Serial<'_> {
    fn visit(&mut self, function: Value) -> bool {
        self.distributes |= function.name().starts_with(DISTRIBUTE);
        if function.name().starts_with("__kmpc_") || !self.visited.insert(function) {
            return self.forking.contains(&function);
        }
        let mut forks = false;
        for call in function.instructions().into_iter().filter(|it| it.opcode() == Opcode::CALL) {
            forks |= self.bare.contains(&call);
            // A loop's body is an argument of the runtime.
            let callees = Some(call.operands()).filter(|operands| !operands.contains(&self.fork));
            for callee in
                callees.into_iter().flatten().filter(|it| it.kind() == ValueKind::FUNCTION)
            {
                forks |= self.visit(callee);
            }
        }
        self.forking.extend(forks.then_some(function));
        forks
    }
}

/// Whether the kernel is flang's, and its region is not that of a `distribute parallel do`.
fn is_lone_loop(module: IrModule, serial: &Serial<'_>) -> bool {
    let names =
        ["4", "4u", "8", "8u"].map(|width| format!("__kmpc_distribute_for_static_loop_{width}"));
    let combined = super::reaching(module, &names.each_ref().map(String::as_str));
    let forks = serial.bare.iter().filter(|call| serial.forking.contains(&call.function()));
    forks
        .map(|call| call.operands()[REGION])
        .all(|region| region.name().contains(".omp_par") && !combined.contains(&region))
}

/// Whether it would matter if every thread ran the function's own code.
fn has_effects(function: Value, serial: &Serial<'_>) -> bool {
    let is_on_stack = |mut address: Value| loop {
        match (address.kind() == ValueKind::INSTRUCTION).then(|| address.opcode()) {
            Some(Opcode::ADDRESS_SPACE_CAST | Opcode::GET_ELEMENT_POINTER) => {
                address = address.operands()[0]
            }
            other => return other == Some(Opcode::ALLOCATE),
        }
    };

    function.instructions().into_iter().any(|instruction| {
        let operands = instruction.operands();
        match instruction.opcode() {
            Opcode::STORE => !is_on_stack(operands[1]),
            Opcode::ATOMIC_UPDATE | Opcode::COMPARE_EXCHANGE => true,
            Opcode::CALL => operands.last().is_some_and(|callee| match callee.name() {
                name if name.starts_with("llvm.mem") => !is_on_stack(operands[0]),
                name => {
                    !name.starts_with("llvm.")
                        && !name.starts_with("__kmpc_")
                        && !serial.forking.contains(callee)
                }
            }),
            _ => false,
        }
    })
}

fn open_distribute(module: IrModule, instruction: Value) {
    let operands = instruction.operands();
    if let Some(callee) = operands.last().filter(|it| it.kind() == ValueKind::FUNCTION)
        && let Some(width) = callee.name().strip_prefix(DISTRIBUTE)
    {
        let open = module.declare(&format!("{OPEN_DISTRIBUTE}{width}"), callee.content_type());
        instruction.set_callee(open);
        // When kernels share it, the optimiser follows only one of their bodies, and would have every
        // kernel's workers run that one's regions. Now they call whichever they are given.
        Builder::before(instruction).call_unknown();
    }
}

fn is_lifetime_marker(user: Value) -> bool {
    user.opcode() == Opcode::CALL
        && user.operands().last().is_some_and(|it| it.name().starts_with("llvm.lifetime."))
}

/// Whether `user` only reads or writes through `address`.
fn is_access(user: Value, address: Value) -> bool {
    user.opcode() == Opcode::LOAD || user.opcode() == Opcode::STORE && user.operands()[0] != address
}

/// Whether a pointer to the stack is used only in ways that suit a generic pointer as well.
fn is_movable(address: Value) -> bool {
    address.users().into_iter().all(|user| match user.opcode() {
        Opcode::ADDRESS_SPACE_CAST => true,
        Opcode::GET_ELEMENT_POINTER => is_movable(user),
        _ => is_access(user, address) || is_lifetime_marker(user),
    })
}

fn escapes(address: Value) -> bool {
    address.users().into_iter().any(|user| match user.opcode() {
        Opcode::ADDRESS_SPACE_CAST | Opcode::GET_ELEMENT_POINTER => escapes(user),
        _ => !is_access(user, address) && !is_lifetime_marker(user),
    })
}

/// Makes the users of `address`, which [`is_movable`], use `generic`.
fn move_to(address: Value, generic: Value) {
    for user in address.users() {
        let operands = user.operands();
        match user.opcode() {
            Opcode::ADDRESS_SPACE_CAST => user.supersede(generic),
            Opcode::GET_ELEMENT_POINTER => {
                let of = user.indexed_type();
                move_to(user, Builder::before(user).offset(of, generic, &operands[1..]));
            }
            Opcode::CALL => user.erase(),
            _ => user.set_operand(operands.len() - 1, generic),
        }
    }
}

/// Where a kernel's main thread begins. What the kernel does ahead of that is moved there.
fn start_of_main_thread(init: Value) -> Option<Value> {
    let start = init.block().successors().first()?.instructions()[0];
    let mut setting_up = init.block().instructions();
    let builder = Builder::before(start);
    let branch = setting_up.pop()?;
    setting_up.retain(|it| {
        it.opcode() != Opcode::ALLOCATE && *it != init && !branch.operands().contains(it)
    });
    if start.opcode() == Opcode::PHI {
        return None;
    }
    setting_up.iter().for_each(|&instruction| builder.adopt(instruction));
    Some(setting_up.first().copied().unwrap_or(start))
}

/// Moves the variables whose addresses a region might get to memory that the team shares.
fn share_variables(module: IrModule, function: Value) {
    let size = Type::integer(64);
    let pointer = Type::pointer();
    let code = function.instructions();
    let calls_to = |name: &str| -> Vec<Value> {
        super::calls_of(module, name).into_iter().filter(|it| code.contains(it)).collect()
    };

    // In a kernel, only the main thread is between these two calls, and the runtime is ready only there.
    let (start, ends) = match calls_to("__kmpc_target_init").first() {
        Some(&init) => (start_of_main_thread(init), calls_to("__kmpc_target_deinit")),
        None => (
            Some(code[0]),
            code.iter().copied().filter(|it| it.opcode() == Opcode::RETURN).collect(),
        ),
    };
    let Some(start) = start else { return };

    let entry = function.instructions()[0].block();
    let is_fixed = |it: &Value| {
        it.opcode() == Opcode::ALLOCATE
            && it.block() == entry
            && it.operands()[0].integer().is_some()
    };
    let shared = code.iter().copied().filter(is_fixed).filter(|&it| escapes(it) && is_movable(it));

    let allocate = module.declare("__kmpc_alloc_shared", pointer.function(&[size]));
    let free = module.declare("__kmpc_free_shared", Type::procedure(&[pointer, size]));
    let starting = Builder::before(start);
    let mut allocations = Vec::new();
    for variable in shared.collect::<Vec<Value>>() {
        let element = module.size_of(variable.allocated_type()) as u64;
        let bytes = size.constant(element * variable.operands()[0].integer().unwrap_or(1));
        allocations.push((variable, starting.call(allocate, &[bytes]), bytes));
    }
    for &(variable, allocation, bytes) in allocations.iter().rev() {
        ends.iter().for_each(|&end| _ = Builder::before(end).call(free, &[allocation, bytes]));
        move_to(variable, allocation);
    }
}

/// The offset and the type of each value that a region reads from its one argument, a struct.
fn fields_at(module: IrModule, address: Value, offset: u64) -> Option<Vec<(u64, Type)>> {
    let of_user = |user: Value| match user.opcode() {
        Opcode::LOAD => Some(vec![(offset, user.type_of())]),
        Opcode::GET_ELEMENT_POINTER => {
            fields_at(module, user, offset + module.offset_from(user).integer()?)
        }
        _ => None,
    };
    Some(address.users().into_iter().map(of_user).collect::<Option<Vec<_>>>()?.concat())
}

/// Passes the fields of a region's struct as its arguments, and gives it a wrapper. If that cannot be
/// done, or a field turns out to point into the stack, the main thread runs the region.
fn wrap(module: IrModule, call: Value) -> Option<()> {
    let operands = call.operands();
    let pointer = Type::pointer();
    let word = Type::integer(32);
    let byte = Type::integer(8);
    let region = Some(operands[REGION])
        .filter(|it| it.kind() == ValueKind::FUNCTION && !it.is_declaration())?;
    let fields = match region.parameters()[..] {
        [_, _] => Vec::new(),
        [_, _, record] => fields_at(module, record, 0)?,
        _ => return None,
    };
    if fields.len() as u64 > MAX_WORDS || fields.iter().any(|&(_, of)| of != pointer) {
        return None;
    }
    let (count, at) = (fields.len(), |offset: u64| [Type::integer(64).constant(offset)]);
    let room = |builder: Builder, bytes: u64| {
        builder.cast_pointer(builder.reserve(pointer.array(bytes / 8 + 1)), pointer)
    };

    let (unpacked, builder) =
        module.define(&(region.name() + ".unpacked"), Type::procedure(&vec![pointer; 2 + count]));
    let (parameters, record) =
        (unpacked.parameters(), room(builder, fields.iter().map(|it| it.0).max().unwrap_or(0)));
    fields.iter().zip(&parameters[2..]).for_each(|(&(offset, _), &field)| {
        builder.store(field, builder.offset(byte, record, &at(offset)))
    });
    builder.call(region, &[parameters[0], parameters[1], record][..region.parameters().len()]);
    builder.finish();

    let (wrapper, builder) =
        module.define(&(region.name() + ".wrapper"), Type::procedure(&[Type::integer(16), word]));
    let list = room(builder, 0);
    let thread = builder.cast_pointer(builder.spill(wrapper.parameters()[1]), pointer);
    builder
        .call(module.declare("__kmpc_get_shared_variables", Type::procedure(&[pointer])), &[list]);
    let list = builder.load(pointer, list);
    let words = (0..count).map(|index| builder.load_element(pointer, list, index));
    builder.call(unpacked, &[thread, thread].into_iter().chain(words).collect::<Vec<Value>>());
    builder.finish();
    for function in [unpacked, wrapper] {
        function.set_linkage(Linkage::INTERNAL);
        function.add_attribute("convergent");
        function.add_attribute("nounwind");
        ["target-cpu", "target-features"].iter().for_each(|name| {
            region.setting(name).iter().for_each(|it| function.add_setting(name, it))
        });
    }

    let list = room(Builder::at_entry_of(call), 8 * count as u64);
    let builder = Builder::before(call);
    let mut condition = operands[CONDITION];
    let is_private =
        module.declare("llvm.amdgcn.is.private", Type::integer(1).function(&[pointer]));
    for (index, &(offset, _)) in fields.iter().enumerate() {
        let field = builder.load(
            pointer,
            builder.offset(byte, builder.load(pointer, operands[ARGUMENTS]), &at(offset)),
        );
        builder.store(field, builder.offset(pointer, list, &at(index as u64)));
        condition = builder.select(builder.call(is_private, &[field]), word.constant(0), condition);
    }
    let count = Type::integer(64).constant(count as u64);
    for (index, value) in [
        (CONDITION, condition),
        (REGION, unpacked),
        (WRAPPER, wrapper),
        (ARGUMENTS, list),
        (COUNT, count),
    ] {
        call.set_operand(index, value);
    }
    Some(())
}
