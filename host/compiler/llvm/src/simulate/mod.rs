//! Turning optimised GPU code into host code that calls the simulator.
//!
//! Address spaces stay as they are, since the host treats them all as one. A block runs wholly on one
//! thread of the host, so its shared memory becomes that thread's own.

mod assembly;
mod intrinsics;
mod layout;
mod loops;
mod math;
mod records;
mod shuffles;
mod spinning;

use offramp_jit::simulated::{BIND, DYNAMIC_SHARED_BYTES, ENTRY_PREFIX, HOOK};
use offramp_jit::toolkits::is_vendor_math;
use offramp_system::arch;

use self::intrinsics::{CHANGE, POLL, PREFIX, SITE, UNSUPPORTED};
use self::spinning::Spinning;
use super::Result;
use super::ir::{
    Builder, FileType, IrModule, Linkage, Opcode, OptLevel, SHARED_MEMORY, TargetMachine, Type,
    Value, ValueKind,
};

/// How an image's threads run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Threading {
    /// As a loop, in each kernel that allows it.
    Loops,
    Fibers,
}

pub fn emit(
    module: IrModule,
    gpu: &TargetMachine,
    warp_size: u32,
    threads: Threading,
) -> Result<Vec<u8>> {
    // A variadic call must pass its arguments as the GPU would, since the callee reads them so.
    gpu.run("expand-variadics", module)?;
    layout::match_calls(module);
    layout::preserve(module, gpu)?;

    let host = TargetMachine::new(arch::TRIPLE, arch::SIMULATOR_CPU, "", OptLevel::LESS)?;
    module.retarget(&host);
    share_memory_per_thread(module);
    shuffles::join_pairs(module);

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
    assembly::replace(module, &own)?;
    own.iter().try_for_each(|&function| mark_polls(module, function))?;
    mark_meetings(module, &own)?;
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

    if threads == Threading::Loops {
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

/// Lets other threads run wherever one may be spinning.
fn mark_polls(module: IrModule, function: Value) -> Result<()> {
    let (Some(poll), Some(change)) = (module.function(POLL), module.function(CHANGE)) else {
        return Err("the simulator's intrinsics are missing".into());
    };

    let mut spinning = Spinning::in_function(function);
    for instruction in function.instructions() {
        match instruction.opcode() {
            Opcode::LOAD if instruction.is_atomic_or_volatile() => {}
            Opcode::FENCE => {}
            Opcode::CALL if instruction.callee().name().starts_with("llvm.nvvm.membar.") => {}
            Opcode::COMPARE_EXCHANGE | Opcode::ATOMIC_UPDATE => {
                Builder::before(instruction).call(change, &[]);
            }
            _ => continue,
        }
        if spinning.is_possible_in(instruction.block()) {
            Builder::before(instruction).call(poll, &[]);
        }
    }
    Ok(())
}

/// Numbers the calls at which threads meet.
fn mark_meetings(module: IrModule, functions: &[Value]) -> Result<()> {
    let site: Value = module.function(SITE).ok_or("the simulator's intrinsics are missing")?;
    let code = functions.iter().flat_map(|function| function.instructions());

    let mut sites: u64 = 0;
    for call in code.filter(|instruction| instruction.opcode() == Opcode::CALL) {
        let callee = call.callee();
        if callee.kind() == ValueKind::FUNCTION
            && is_gpu_intrinsic(&callee.name())
            && callee.has_attribute("convergent")
        {
            sites += 1;
            Builder::before(call).call(site, &[Type::integer(32).constant(sites)]);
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
