//! An exact `%` of floats for NVIDIA, whose code generator divides and truncates: `1e10 % 3` would be 256.

use super::Repair;
use crate::Result;
use crate::ir::{Builder, IrModule, Linkage, Opcode, TargetMachine, Value};

/// Long division in binary. Doubling, halving back and each subtraction are exact.
const TEMPLATE: &str = "
define hidden REAL @NAME(REAL %x, REAL %y) nounwind memory(none) {
start:
  %size = call REAL @llvm.fabs(REAL %x)
  %divisor = call REAL @llvm.fabs(REAL %y)
  %is_finite = fcmp olt REAL %size, 0x7FF0000000000000
  %is_divisor = fcmp ogt REAL %divisor, 0.0
  %is_defined = and i1 %is_finite, %is_divisor
  br i1 %is_defined, label %compare, label %undefined
compare:
  %is_reduced = fcmp olt REAL %size, %divisor
  br i1 %is_reduced, label %same, label %grow
grow:
  %multiple = phi REAL [ %divisor, %compare ], [ %twice, %grow ]
  %twice = fadd REAL %multiple, %multiple
  %fits = fcmp ole REAL %twice, %size
  br i1 %fits, label %grow, label %subtract
subtract:
  %step = phi REAL [ %multiple, %grow ], [ %half, %subtract ]
  %rest = phi REAL [ %size, %grow ], [ %left, %subtract ]
  %goes = fcmp oge REAL %rest, %step
  %less = fsub REAL %rest, %step
  %left = select i1 %goes, REAL %less, REAL %rest
  %half = fmul REAL %step, 0.5
  %has_more = fcmp ogt REAL %step, %divisor
  br i1 %has_more, label %subtract, label %done
done:
  %signed = call REAL @llvm.copysign(REAL %left, REAL %x)
  ret REAL %signed
same:
  ret REAL %x
undefined:
  ret REAL 0x7FF8000000000000
}
";

fn remainders(function: Value) -> Vec<Value> {
    function.instructions().into_iter().filter(|it| it.opcode() == Opcode::REAL_REMAINDER).collect()
}

pub fn make_exact(module: IrModule, machine: &TargetMachine) -> Result<Repair> {
    let mut has_changed = false;
    for function in module.functions() {
        if remainders(function).iter().any(|it| it.type_of().text().starts_with('<')) {
            machine.run_on("scalarizer", function)?;
        }
        for remainder in remainders(function) {
            let real: String = remainder.type_of().text();
            if !["half", "bfloat", "float", "double"].contains(&real.as_str()) {
                continue;
            }
            let name = format!("__ompx_remainder.{real}");
            if module.function(&name).is_none() {
                let text = TEMPLATE.replace("REAL", &real).replace("NAME", &name);
                module.link(module.parse_companion(&text)?)?;
            }
            let exact: Value = module.function(&name).ok_or("the remainder was not linked")?;
            exact.set_linkage(Linkage::INTERNAL);
            remainder.supersede(Builder::before(remainder).call(exact, &remainder.operands()));
            has_changed = true;
        }
    }
    Ok(Repair::made_if(has_changed))
}
