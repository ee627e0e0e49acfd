//! flang's loop functions for the CPU device, as bitcode that `offramp flags` has flang link in.
//!
//! flang passes a loop's body to the runtime as a function. With the loop in the same module, LLVM inlines the
//! body and can vectorise it. The `cpu` plugin's `fortran_loops.rs` has the other half.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use offramp_system::arch::OPENMP_TRIPLE;

use crate::compilers::LLVM;
use crate::shell::{self, target};

/// The plugin binds it when it loads an image. It is weak, so that linking needs nothing.
const NEXT_CHUNK: &str = "declare extern_weak zeroext i1 @__offramp_next_chunk(ptr) nounwind";

/// Each function, the workers that share its loop, its last parameters, and its teams' and threads' chunks.
const LOOPS: [(&str, u32, &str, [&str; 2]); 3] = [
    ("distribute", 1, "iN %chunk", ["%chunk", "0"]),
    ("for", 2, "iN %threads, iN %chunk", ["0", "%chunk"]),
    ("distribute_for", 3, "iN %threads, iN %outer, iN %inner", ["%outer", "%inner"]),
];

const WIDTHS: [(&str, u32); 4] = [("4", 32), ("4u", 32), ("8", 64), ("8u", 64)];

pub fn build(output: &Path) -> Result<()> {
    let mut text: String = format!("target triple = \"{OPENMP_TRIPLE}\"\n{NEXT_CHUNK}\n");
    for (name, sharing, parameters, chunks) in LOOPS {
        for (suffix, bits) in WIDTHS {
            let name: String = format!("__kmpc_{name}_static_loop_{suffix}");
            let function: String = function(&name, sharing, parameters, chunks);
            // A cast to a value's own type must be a `bitcast`.
            let (widen, narrow) =
                if bits == 64 { ("bitcast", "bitcast") } else { ("zext", "trunc") };
            let function = function.replace("WIDEN", widen).replace("NARROW", narrow);
            text += &function.replace("iN", &format!("i{bits}"));
        }
    }

    let source = target("cpu-loops.ll");
    fs::write(&source, text)?;
    // Unlike `llvm-as`, `opt` adds the data layout, without which flang warns.
    shell::run(Command::new(Path::new(LLVM).join("bin/opt")).arg(source).arg("-o").arg(output))
}

/// `%cursor` is the plugin's `LoopCursor`.
fn function(name: &str, sharing: u32, parameters: &str, [team, thread]: [&str; 2]) -> String {
    format!(
        "
define linkonce_odr void @{name}(ptr %at, ptr %body, ptr %data, iN %trips, {parameters}, i8 %once) alwaysinline {{
start:
  %cursor = alloca [8 x i64]
  %all = WIDEN iN %trips to i64
  %of_team = WIDEN iN {team} to i64
  %of_thread = WIDEN iN {thread} to i64
  %with_trips = insertvalue [8 x i64] [i64 {sharing}, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0], i64 %all, 1
  %with_team = insertvalue [8 x i64] %with_trips, i64 %of_team, 2
  %initial = insertvalue [8 x i64] %with_team, i64 %of_thread, 3
  store [8 x i64] %initial, ptr %cursor
  br label %ask
ask:
  %has_chunk = call zeroext i1 @__offramp_next_chunk(ptr %cursor)
  br i1 %has_chunk, label %chunk.begin, label %done
chunk.begin:
  %state = load [8 x i64], ptr %cursor
  %wide_begin = extractvalue [8 x i64] %state, 4
  %wide_end = extractvalue [8 x i64] %state, 5
  %begin = NARROW i64 %wide_begin to iN
  %end = NARROW i64 %wide_end to iN
  br label %iteration
iteration:
  %index = phi iN [%begin, %chunk.begin], [%next, %iteration]
  call void %body(iN %index, ptr %data)
  %next = add nuw iN %index, 1
  %goes_on = icmp ult iN %next, %end
  br i1 %goes_on, label %iteration, label %ask
done:
  ret void
}}
"
    )
}
