//! Making a kernel the body of a loop over a block's work items, in a shared object.

use std::path::Path;

use offramp_device_protocol::native::ENTRY_PREFIX;
use offramp_jit::sycl::LoweringTarget;
use offramp_system::arch;

use super::supply;
use crate::Result;
use crate::ir::{
    Builder, FileType, IrModule, Linkage, OptLevel, SHARED_MEMORY, TargetMachine, Type, Value,
};
use crate::link::link_shared;

/// These three are in `device-rt/sycl/src/cpu.ll`.
const ENTRY: &str = "offramp.entry";
const KERNEL: &str = "offramp.kernel";
const ITEM: &str = "offramp.item";

/// The image names the system's libraries itself, since the program may not have loaded them.
fn link_options() -> String {
    let (folder, loader) = (arch::MULTIARCH, arch::DYNAMIC_LOADER);
    format!(
        "-L/lib/{folder} -L/usr/lib64 -L/lib64 -L/usr/lib --as-needed \
         -l:libm.so.6 -l:libc.so.6 -l:libgcc_s.so.1 -l:{loader} --allow-shlib-undefined"
    )
}

pub fn finish(
    module: IrModule,
    kernel: Value,
    destination: &LoweringTarget,
    linker: &Path,
) -> Result<Vec<u8>> {
    let machine = TargetMachine::new(arch::TRIPLE, destination.processor(), "", OptLevel::DEFAULT)?;
    let name: String = format!("{ENTRY_PREFIX}{}", kernel.name());
    let unresolved = supply::builtins(module, destination, &[ENTRY])?;
    let (Some(entry), Some(body)) = (module.function(ENTRY), module.function(KERNEL)) else {
        return Err("the CPU's entry point is missing".into());
    };
    // The entry point starts with its one variable.
    let item: Value = entry.instructions()[0];
    body.calls().into_iter().for_each(|call| call_with_values(call, kernel));
    kernel.set_linkage(Linkage::INTERNAL);
    entry.rename(&name);
    entry.export();
    // A block runs wholly on one thread of the host.
    for variable in module.variables() {
        if variable.address_space() == SHARED_MEMORY {
            variable.make_thread_local();
        }
    }
    machine.run("always-inline,globaldce", module)?;
    for call in module.function(ITEM).map(Value::calls).unwrap_or_default() {
        if call.function() != entry {
            return Err("it uses its work item's builtins in a recursive or indirect call".into());
        }
        call.supersede(item);
    }
    // Items run in turn here, so nothing converges, and loops may be vectorised.
    module.functions().into_iter().for_each(|function| function.remove_attribute("convergent"));
    machine.run("default<O3>", module)?;
    unresolved.refuse(module)?;

    let options: String = link_options();
    let options: Vec<&str> = options.split_whitespace().collect();
    link_shared(linker, &machine.emit(module, FileType::OBJECT)?, &options)
}

/// Puts a call of the kernel in place of `call`, with values that are read once, before the loops.
fn call_with_values(call: Value, kernel: Value) {
    let start = Builder::at_entry_of(call);
    let values = call.operands()[0];
    let argument = |(index, parameter): (usize, Value)| {
        let address: Value = start.load_element(Type::pointer(), values, index);
        let value: Value = start.load(parameter.type_of(), address);
        value.set_alignment(1);
        value
    };
    let arguments: Vec<Value> = kernel.parameters().into_iter().enumerate().map(argument).collect();
    Builder::before(call).call(kernel, &arguments);
    call.erase();
}
