//! The stack and the shared memory that a module's kernels use, and holding simulated code to a GPU's limits.
//!
//! A frame is counted as its variables alone, so real code never needs less than these figures say.

use std::collections::{HashMap, HashSet};

use offramp_core::image::gpu::{Vendor, stack, warp_size_of};
use offramp_jit::simulated::{SHARED_ROOM_PREFIX, STACK_RECORD};

use super::Result;
use super::ir::{Builder, IrModule, Opcode, SHARED_MEMORY, Type, Value, ValueKind};

/// A call keeps at least its return address on the stack.
const SMALLEST_FRAME: usize = 8;

/// The functions that a module defines.
struct CallGraph {
    functions: Vec<Value>,
    frames: Vec<usize>,
    /// The stack that a call of each takes, unless it can reach a recursion.
    depths: Vec<Option<usize>>,
    /// The same if each recursion ends at once, which is what a code object records.
    least_depths: Vec<usize>,
}

fn frame_of(module: IrModule, function: Value) -> usize {
    let slots = function.instructions().into_iter().filter(|it| it.opcode() == Opcode::ALLOCATE);
    let size = |slot: Value| {
        let count = slot.operands()[0].integer().unwrap_or(0) as usize;
        module.size_of(slot.allocated_type()).saturating_mul(count)
    };
    slots.map(size).fold(0, usize::saturating_add)
}

fn is_address_taken(function: Value) -> bool {
    !function.is_kernel() && function.users().len() > function.calls().len()
}

impl CallGraph {
    fn of(module: IrModule) -> Self {
        let mut functions: Vec<Value> = module.functions();
        functions.retain(|function| !function.is_declaration());
        let places: HashMap<Value, usize> = functions.iter().copied().zip(0..).collect();

        let mut calls: Vec<(usize, usize)> = Vec::new();
        for (callee, function) in functions.iter().enumerate() {
            let callers =
                function.calls().into_iter().filter_map(|call| places.get(&call.function()));
            calls.extend(callers.map(|&caller| (caller, callee)));
        }
        let frames: Vec<usize> = functions.iter().map(|&it| frame_of(module, it)).collect();
        let least_depths: Vec<usize> = stack::depths_without_recursion(&frames, &calls);
        Self { depths: stack::depths(&frames, &calls), least_depths, functions, frames }
    }

    /// Each function, with its frame and with the part of its depth that is known.
    fn all(&self) -> impl Iterator<Item = (Value, usize, usize)> {
        let known = self
            .frames
            .iter()
            .zip(&self.depths)
            .map(|(&frame, depth)| (frame, depth.unwrap_or(frame)));
        self.functions.iter().zip(known).map(|(&function, (frame, depth))| (function, frame, depth))
    }

    fn deepest(&self, test: impl Fn(Value) -> bool) -> usize {
        let chosen = self.functions.iter().zip(&self.least_depths).filter(|(it, _)| test(**it));
        chosen.map(|(_, &depth)| depth).max().unwrap_or(0)
    }

    fn indirect_stack(&self) -> usize {
        self.deepest(is_address_taken)
    }

    /// What the GPU's plugin gives each thread of a kernel whose stack is not known.
    fn usual_stack(&self, vendor: Vendor) -> usize {
        let (kernels, others): (Vec<_>, Vec<_>) = self.all().partition(|(it, ..)| it.is_kernel());
        let largest: usize = kernels.iter().map(|&(.., depth)| depth).max().unwrap_or(0);
        match vendor {
            Vendor::Amd => {
                stack::on_amd(self.deepest(Value::is_kernel), Some(self.indirect_stack()))
            }
            Vendor::Nvidia => {
                let frames = others.iter().map(|&(_, frame, _)| frame + stack::SAVED_REGISTERS);
                stack::on_nvidia(largest, frames.collect())
            }
        }
    }
}

/// The most stack that a call through a pointer is known to take.
pub fn indirect_stack(module: IrModule) -> usize {
    CallGraph::of(module).indirect_stack()
}

/// The text of a variable that tells the plugin of that figure, which a code object does not record.
pub fn note_of(indirect_stack: usize) -> String {
    format!(
        "@{}{indirect_stack} = protected addrspace(1) global i8 0\n",
        stack::INDIRECT_NOTE_PREFIX
    )
}

/// The most stack of a thread, fixed shared memory of a block, and shared memory in all.
fn limits_of(vendor: Vendor, arch: &str) -> (usize, usize, usize) {
    if vendor == Vendor::Nvidia {
        let in_all: usize = match arch.trim_end_matches(char::is_alphabetic) {
            "sm_75" => 64,
            "sm_70" | "sm_72" => 96,
            "sm_86" | "sm_89" | "sm_120" | "sm_121" => 99,
            _ => 163,
        };
        return (512 << 10, 48 << 10, in_all << 10);
    }
    let of_wave: usize = if arch.starts_with("gfx12") { 64 << 20 } else { 8 << 20 };
    let shared: usize = if arch == "gfx950" { 160 << 10 } else { 64 << 10 };
    (of_wave / warp_size_of(arch) as usize, shared, shared)
}

/// The kernels that may use a variable: those that name it, or name a function that may.
fn kernels_using(variable: Value) -> Vec<Value> {
    let (mut seen, mut waiting) = (HashSet::<Value>::new(), vec![variable]);
    while let Some(used) = waiting.pop() {
        let holders = used.users().into_iter().filter_map(|user| match user.kind() {
            ValueKind::INSTRUCTION => Some(user.function()),
            ValueKind::CONSTANT_EXPRESSION => Some(user),
            _ => None,
        });
        waiting.extend(holders.filter(|&holder| seen.insert(holder)));
    }
    seen.into_iter().filter(|it| it.kind() == ValueKind::FUNCTION && it.is_kernel()).collect()
}

/// Refuses kernels that `arch` has no room for, and leaves in the module what a launch is checked by.
pub fn enforce(module: IrModule, vendor: Vendor, arch: &str) -> Result<()> {
    let (max_stack, max_fixed, max_shared) = limits_of(vendor, arch);
    let mut shared: HashMap<Value, usize> = HashMap::new();
    for variable in module.variables().into_iter().filter(|it| it.address_space() == SHARED_MEMORY)
    {
        for kernel in kernels_using(variable) {
            *shared.entry(kernel).or_default() += module.size_of(variable.content_type());
        }
    }

    let (graph, word) = (CallGraph::of(module), Type::integer(64));
    for (kernel, _, depth) in graph.all().filter(|(function, ..)| function.is_kernel()) {
        let (name, fixed) = (kernel.name(), shared.get(&kernel).copied().unwrap_or(0));
        if depth > max_stack {
            return Err(format!(
                "`{name}` needs {depth} bytes of stack, and a thread on {arch} has at most {max_stack}"
            )
            .into());
        } else if fixed > max_fixed {
            return Err(format!(
                "`{name}` declares {fixed} bytes of shared memory, and {arch} allows at most {max_fixed}"
            )
            .into());
        }
        let room: Value = module.add_variable(&format!("{SHARED_ROOM_PREFIX}{name}"), word, 0);
        room.set_initializer(Some(word.constant((max_shared - fixed) as u64)));
        room.export();
    }
    count_stack(module, vendor, &graph)
}

/// Has each thread count the frames that no compiler could add up, and trap when they pass its stack.
fn count_stack(module: IrModule, vendor: Vendor, graph: &CallGraph) -> Result<()> {
    /// A call through a pointer that takes less is not worth the count.
    const LARGE: usize = 1 << 10;
    let is_counted = |(function, _, depth): (Value, usize, usize), is_bounded: bool| {
        !function.is_kernel() && (!is_bounded || depth >= LARGE && is_address_taken(function))
    };
    let counted =
        graph.all().zip(&graph.depths).filter(|&(it, depth)| is_counted(it, depth.is_some()));
    let counted: Vec<(Value, usize, usize)> = counted.map(|(it, _)| it).collect();
    if counted.is_empty() {
        return Ok(());
    }

    module.link(module.parse_companion(&counting_functions(vendor, graph.usual_stack(vendor)))?)?;
    let [begin, grow] =
        ["begin", "grow"].map(|name| module.function(&format!("offramp.stack.{name}")));
    let (begin, grow) = begin.zip(grow).ok_or("the functions that count the stack are missing")?;
    let word = Type::integer(32);

    // Only a kernel that calls something can reach those functions.
    let is_real_call = |it: &Value| {
        it.opcode() == Opcode::CALL
            && !it.callee().name().starts_with("llvm.")
            && !it.callee().is_empty_assembly()
    };
    for (kernel, frame, _) in graph.all().filter(|(it, ..)| it.is_kernel()) {
        if kernel.instructions().iter().any(is_real_call) {
            after_slots(kernel).call(begin, &[word.constant(frame as u64)]);
        }
    }
    for (function, _, depth) in counted {
        let bytes = (depth + SMALLEST_FRAME).min(i32::MAX as usize) as u64;
        after_slots(function).call(grow, &[word.constant(bytes)]);
        for end in function.instructions().into_iter().filter(|it| it.opcode() == Opcode::RETURN) {
            Builder::before(end)
                .call(grow, &[word.constant(bytes.wrapping_neg() & u64::from(u32::MAX))]);
        }
    }
    Ok(())
}

fn after_slots(function: Value) -> Builder {
    let first = function.instructions().into_iter().find(|it| it.opcode() != Opcode::ALLOCATE);
    first.map_or_else(|| Builder::at_start_of(function), Builder::before)
}

fn counting_functions(vendor: Vendor, usual: usize) -> String {
    let place: String = match vendor {
        Vendor::Nvidia => [
            ("x", "tid.x"),
            ("y", "tid.y"),
            ("z", "tid.z"),
            ("width", "ntid.x"),
            ("height", "ntid.y"),
        ]
        .map(|(name, register)| {
            format!("%{name} = call i32 @llvm.nvvm.read.ptx.sreg.{register}()\n")
        })
        .concat(),
        // The hidden arguments start with three block counts, and then three block sizes of 16 bits.
        Vendor::Amd => {
            ["x", "y", "z"]
                .map(|it| format!("%{it} = call i32 @llvm.amdgcn.workitem.id.{it}()\n"))
                .concat()
                + "%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
               %field = getelementptr i8, ptr addrspace(4) %hidden, i64 12
               %sizes = load i32, ptr addrspace(4) %field
               %width = and i32 %sizes, 65535
               %height = lshr i32 %sizes, 16\n"
        }
    };
    let own_count = format!(
        "{place}%rows = mul i32 %z, %height
         %row = add i32 %rows, %y
         %before = mul i32 %row, %width
         %thread = add i32 %before, %x
         %count = getelementptr i32, ptr addrspace(3) @offramp.stack.counts, i32 %thread"
    );
    let record = STACK_RECORD.to_string_lossy();
    format!(
        "@offramp.stack.counts = internal addrspace(3) global [1024 x i32] undef
         @{record} = protected global [2 x i32] [i32 {usual}, i32 0]
         define hidden void @offramp.stack.begin(i32 %bytes) noinline {{
           {own_count}
           store i32 %bytes, ptr addrspace(3) %count
           ret void
         }}
         define hidden void @offramp.stack.grow(i32 %bytes) noinline {{
           {own_count}
           %old = load i32, ptr addrspace(3) %count
           %new = add i32 %old, %bytes
           store i32 %new, ptr addrspace(3) %count
           %limit = load i32, ptr @{record}
           %is_over = icmp ugt i32 %new, %limit
           br i1 %is_over, label %over, label %within
         over:
           store i32 1, ptr getelementptr (i32, ptr @{record}, i32 1)
           call void @llvm.trap()
           unreachable
         within:
           ret void
         }}"
    )
}
