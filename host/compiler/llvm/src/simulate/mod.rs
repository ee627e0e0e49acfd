//! Turning optimised GPU code into host code that calls the simulator.
//!
//! Address spaces stay as they are, since the host treats them all as one. A block runs wholly on one
//! thread of the host, so its shared memory becomes that thread's own.

mod intrinsics;
mod layout;
mod loops;
mod math;
mod records;

use offramp_jit::simulated::{BIND, DYNAMIC_SHARED_BYTES, ENTRY_PREFIX, HOOK};
use offramp_jit::toolkits::is_vendor_math;
use offramp_system::arch;

use self::intrinsics::{PAUSES, POLL, PREFIX, SITE, UNSUPPORTED};
use super::Result;
use super::ir::{
    Builder, FileType, IrModule, Linkage, Opcode, OptLevel, SHARED_MEMORY, TargetMachine, Type,
    Value, ValueKind,
};

/// How an image's threads run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Threads {
    /// As a loop, in each kernel that allows it.
    Loops,
    Fibers,
}

pub fn emit(
    module: IrModule,
    gpu: &TargetMachine,
    warp_size: u32,
    threads: Threads,
) -> Result<Vec<u8>> {
    // A variadic call must pass its arguments as the GPU would, since the callee reads them so.
    gpu.run("expand-variadics", module)?;
    layout::match_calls(module);
    layout::preserve(module, gpu)?;

    let host = TargetMachine::new(arch::TRIPLE, arch::SIMULATOR_CPU, "", OptLevel::LESS)?;
    module.retarget(&host);
    share_memory_per_thread(module);

    let own: Vec<Value> =
        module.functions().into_iter().filter(|function| !function.is_declaration()).collect();
    let declared: Vec<Value> =
        module.functions().into_iter().filter(|function| function.is_declaration()).collect();
    for &function in &own {
        function.forget_processor();
        // A large frame must hit its stack's guard page, and not another thread's stack.
        function.add_setting("probe-stack", "inline-asm");
        // A crash is traced through them to its line.
        function.add_setting("frame-pointer", "all");
        // The code generator's own calls, such as of `memcpy`, must reach the host's library.
        if function.is_local() {
            function.rename(&format!("device.{}", function.name()));
        }
    }

    let definitions =
        [records::definitions(), intrinsics::definitions(warp_size), math::definitions()];
    module.link(module.parse_companion(&definitions.concat())?)?;
    let (failing, others): (Vec<Value>, Vec<Value>) = own.iter().partition(|&&it| is_failure(it));
    failing.into_iter().for_each(remove_pauses);
    mark_waits(module, &others)?;
    for function in declared {
        replace_declaration(module, function)?;
    }

    let is_exported = |name: &str| [HOOK, BIND].iter().any(|it| it.to_bytes() == name.as_bytes());
    for symbol in module.symbols().into_iter().filter(|symbol| !symbol.is_declaration()) {
        if symbol.name().starts_with(PREFIX) && !is_exported(&symbol.name()) {
            symbol.set_linkage(Linkage::INTERNAL);
        }
    }
    let kernels: Vec<Value> = own.into_iter().filter(|function| function.is_kernel()).collect();
    kernels.iter().for_each(|kernel| kernel.export());
    host.run("always-inline,globaldce", module)?;

    if threads == Threads::Loops {
        loops::convert(module, &host, &kernels)?;
    }
    kernels.into_iter().for_each(|kernel| add_entry(module, kernel));
    records::resolve(module)?;

    host.run("globaldce", module)?;
    host.emit(module, FileType::OBJECT)
}

fn share_memory_per_thread(module: IrModule) {
    let shared =
        module.variables().into_iter().filter(|variable| variable.address_space() == SHARED_MEMORY);
    let mut dynamic: Option<Value> = None;
    for mut variable in shared {
        if variable.is_declaration() {
            let space = *dynamic.get_or_insert_with(|| {
                module.add_words("sim.dynamic", DYNAMIC_SHARED_BYTES / 8, SHARED_MEMORY)
            });
            variable.replace_with(space);
            variable = space;
        }
        // AMD's compiler may have fixed its address, and named it as one of LLVM's own.
        variable.clear_metadata();
        variable.rename(&format!("shared.{}", variable.name()));
        variable.make_thread_local();
    }
}

fn is_gpu_intrinsic(name: &str) -> bool {
    name.starts_with("llvm.nvvm.") || name.starts_with("llvm.amdgcn.")
}

/// Whether it is the device runtime's `console::fail`, which every assertion and bounds check can reach.
/// It waits only for the message of a thread that is there too, so here it need not give up its turn.
fn is_failure(function: Value) -> bool {
    function.has_attribute("noreturn") && function.name().contains("14offramp_device7console4fail")
}

fn remove_pauses(function: Value) {
    let is_pause = |callee: Value| PAUSES.contains(&callee.name().as_str());
    let code = function.instructions().into_iter();
    code.filter(|it| it.called_function().is_some_and(is_pause)).for_each(Value::erase);
}

fn is_barrier(instruction: Value) -> bool {
    instruction.called_function().is_some_and(|callee| callee.name() == "llvm.amdgcn.s.barrier")
}

/// Numbers the calls at which threads meet, and lets other threads run wherever one may be spinning.
fn mark_waits(module: IrModule, functions: &[Value]) -> Result<()> {
    let (Some(site), Some(poll)) = (module.function(SITE), module.function(POLL)) else {
        return Err("the simulator's intrinsics are missing".into());
    };
    let poll = |instruction: Value, changes: u64| {
        Builder::before(instruction).call(poll, &[Type::integer(64).constant(changes)])
    };

    let mut sites: u64 = 0;
    for (function, instruction) in functions
        .iter()
        .flat_map(|function| function.instructions().into_iter().map(move |it| (function, it)))
    {
        match instruction.opcode() {
            Opcode::LOAD if instruction.is_atomic_or_volatile() => {
                poll(instruction, 0);
            }
            // AMD's barriers have fences round them, and give the others their turn anyway.
            Opcode::FENCE if !instruction.block().instructions().into_iter().any(is_barrier) => {
                poll(instruction, 0);
            }
            Opcode::COMPARE_EXCHANGE | Opcode::ATOMIC_UPDATE => {
                poll(instruction, 1);
            }
            Opcode::CALL => {
                let callee = instruction.callee();
                if callee.kind() == ValueKind::INLINE_ASSEMBLY && !callee.is_empty_assembly() {
                    let name = function.name();
                    return Err(format!(
                        "the simulator cannot run the inline assembly in `{}`; `offramp flags --jit` builds without the vendor's math library",
                        name.trim_start_matches("device.")
                    ).into());
                }
                if callee.kind() == ValueKind::FUNCTION
                    && is_gpu_intrinsic(&callee.name())
                    && callee.has_attribute("convergent")
                {
                    sites += 1;
                    Builder::before(instruction).call(site, &[Type::integer(32).constant(sites)]);
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// What the simulator lacks fails when it is called, so that the image's other kernels still run.
fn replace_declaration(module: IrModule, function: Value) -> Result<()> {
    let name = function.name();
    let simulated = module
        .function(&format!("{PREFIX}{name}"))
        .filter(|it| it.content_type() == function.content_type());
    if let Some(simulated) = simulated {
        function.replace_with(simulated);
    } else if let Some(host_name) = math::host_name(&name) {
        match module.function(&host_name) {
            Some(declared) => function.replace_with(declared),
            None => function.rename(&host_name),
        }
    } else if is_gpu_intrinsic(&name) || is_vendor_math(&name) {
        let report =
            module.function(UNSUPPORTED).ok_or("the simulator's intrinsics are missing")?;
        let (stand_in, builder) =
            module.define(&format!("{PREFIX}missing"), function.content_type());
        builder.call(report, &[builder.string(&name)]);
        builder.unreachable();
        function.replace_with(stand_in);
    }
    Ok(())
}

/// Gives a kernel an entry point that takes an array of pointers to its parameters.
fn add_entry(module: IrModule, kernel: Value) {
    kernel.make_callable();
    let (entry, builder) = module
        .define(&format!("{ENTRY_PREFIX}{}", kernel.name()), Type::procedure(&[Type::pointer()]));
    entry.export();
    let array = entry.parameters()[0];
    let argument = |(index, parameter): (usize, Value)| match kernel.is_passed_by_address(index) {
        true => builder.load_element(parameter.type_of(), array, index),
        false => {
            builder.load(parameter.type_of(), builder.load_element(Type::pointer(), array, index))
        }
    };
    let arguments: Vec<Value> = kernel.parameters().into_iter().enumerate().map(argument).collect();
    kernel.pass_by_address_in(builder.call(kernel, &arguments));
    builder.finish();
}
