//! Putting calls of the checker in the place of the device runtime's functions.

use offramp_jit::checked::Hook;

use super::helpers::{ASK, ask};
use super::prepare::{UNCHECKED, is_of_runtime};
use crate::Result;
use crate::ir::{IrModule, Linkage};

/// Lets a kernel go on where AMD's lanes would wait for each other's lock, so that its races can be found.
pub(super) fn pass_contention(module: IrModule) -> Result<()> {
    let body: String = format!("{}\nret void", ask(Hook::Contend, "0", ["null", "null", "0"]));
    replace_in_runtime(module, [("__ompx_stop_for_contention", "void", "", body)])
}

/// Each of `all` is a function's name, result, parameters and new body, as LLVM text.
pub(super) fn replace_in_runtime<'a>(
    module: IrModule,
    all: impl IntoIterator<Item = (&'a str, &'a str, &'a str, String)>,
) -> Result<()> {
    let mut text: String = format!("declare {{ptr, i64}} @{ASK}(i64, i32, ptr, ptr, i64)\n");
    let mut replaced: Vec<&str> = Vec::new();
    for (name, result, parameters, body) in all {
        if module.function(name).is_some_and(|it| !it.is_declaration() && is_of_runtime(module, it))
        {
            text += &format!(
                "define {result} @new.{name}({parameters}) noinline nobuiltin \"{UNCHECKED}\" {{\n{body}\n}}\n"
            );
            replaced.push(name);
        }
    }
    module.link(module.parse_companion(&text)?)?;

    for name in replaced {
        let (Some(old), Some(new)) =
            (module.function(name), module.function(&format!("new.{name}")))
        else {
            continue;
        };
        old.replace_with(new);
        old.delete();
        new.rename(name);
        new.set_linkage(Linkage::INTERNAL);
    }
    Ok(())
}
