//! Calling only the parallel regions that a program has.
//!
//! The runtime's [`CALL_REGION`] has a call for each number of variables up to 127. Where those are not
//! folded away, they take all of a kernel's registers, 1.6 KiB of its stack and most of its build time.

use std::collections::BTreeSet;

use offramp_device_protocol::CALL_REGION;

use super::calls_of;
use crate::Result;
use crate::ir::{IrModule, Linkage, Value};

/// The operand of `__kmpc_parallel_60` that counts the variables.
const COUNT: usize = 8;

/// The runtime stops a kernel that has a larger region, with a message.
const MAX_VARIABLES: u64 = 127;

/// The numbers of variables that some code's regions take.
#[derive(Default)]
pub struct RegionSizes {
    counts: BTreeSet<u64>,
    /// Whether there is a region that only the runtime's own function can deal with.
    has_others: bool,
}

impl RegionSizes {
    pub fn add_module(&mut self, module: IrModule) {
        for call in calls_of(module, "__kmpc_parallel_60") {
            match call.operands().get(COUNT).and_then(|count| count.integer()) {
                Some(count @ ..=MAX_VARIABLES) => drop(self.counts.insert(count)),
                _ => self.has_others = true,
            }
        }
    }

    /// flang gathers a region's variables, if it has any, in one record.
    pub fn add_flangs(&mut self) {
        self.counts.extend([0, 1]);
    }

    pub fn add_unknown(&mut self) {
        self.has_others = true;
    }

    /// The text of a module with the replacement, unless there is none or it would not be used.
    /// `stack` is the address space of a thread's stack.
    pub fn replacement(&self, stack: u32) -> Option<String> {
        if self.has_others || self.counts.is_empty() {
            return None;
        }
        let cases: String =
            self.counts.iter().map(|n| format!("i64 {n}, label %with{n} ")).collect();
        let calls: String = self.counts.iter().map(|&count| call_with(count)).collect();
        let cast = if stack == 0 { "bitcast" } else { "addrspacecast" };
        let spill = |name: &str, value: &str| {
            format!(
                "%{name}.slot = alloca i32, addrspace({stack})\n\
                 %{name} = {cast} ptr addrspace({stack}) %{name}.slot to ptr\n\
                 store i32 {value}, ptr %{name}\n"
            )
        };
        Some(format!(
            "define hidden void @{CALL_REGION}(ptr %region, i32 %place, ptr %words, i64 %count) \
             alwaysinline convergent nounwind {{\n{}{}\
             switch i64 %count, label %other [ {cases}]\n{calls}\
             other:\ncall void @llvm.trap()\nunreachable\n}}\n",
            spill("thread", "%place"),
            spill("bound", "0"),
        ))
    }
}

fn call_with(count: u64) -> String {
    let load = |index: u64| {
        format!(
            "%at{count}.{index} = getelementptr inbounds ptr, ptr %words, i64 {index}\n\
             %word{count}.{index} = load ptr, ptr %at{count}.{index}\n"
        )
    };
    let loads: String = (0..count).map(load).collect();
    let words: String = (0..count).map(|index| format!(", ptr %word{count}.{index}")).collect();
    format!(
        "with{count}:\n{loads}call void %region(ptr %thread, ptr %bound{words}) convergent\nret void\n"
    )
}

/// Replaces the function in a module that has the whole program and the runtime.
pub fn narrow_calls(module: IrModule, stack: u32) -> Result<()> {
    let Some(general) = module.function(CALL_REGION) else { return Ok(()) };
    let mut sizes = RegionSizes::default();
    sizes.add_module(module);
    let Some(text) = sizes.replacement(stack) else { return Ok(()) };

    general.rename("");
    module.link(module.parse_companion(&text)?)?;
    let narrow: Value = module.function(CALL_REGION).ok_or("the replacement was not linked")?;
    general.replace_with(narrow);
    general.delete();
    narrow.set_linkage(Linkage::INTERNAL);
    Ok(())
}
