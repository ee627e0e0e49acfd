//! The code of each C and C++ file as it was before clang optimised it.
//!
//! An optimiser takes a mistake for something that cannot happen: it gives an unset variable any value, and
//! drops a store past the end of an array. So `offramp flags --jit` has clang embed the original too.

use crate::Result;
use crate::ir::{IrModule, Type, Value, ValueKind};
use crate::link;

/// Drops the originals, which only checking needs.
pub fn discard(module: IrModule) {
    for original in module.embedded_modules() {
        // It is in a list of what must be kept, which can hold nothing but symbols.
        let stand_in = module.add_words("original", 1, original.address_space());
        stand_in.set_linkage(original.linkage());
        stand_in.set_constant(true);
        original.replace_with(stand_in);
        original.delete();
    }
}

/// The image made of its originals, and of what they lack: the device runtime, and any other files.
pub fn restore(image: IrModule) -> Result<IrModule> {
    let contents = image.embedded_modules().into_iter().filter_map(Value::initializer);
    let sources: Vec<Vec<u8>> = contents.map(Value::bytes).collect();
    discard(image);
    let Some((first, others)) = sources.split_first() else { return Ok(image) };

    let whole = IrModule::parse(first)?;
    others.iter().try_for_each(|source| whole.link(IrModule::parse(source)?))?;
    skip_repeated_constructors(image, whole);
    link::link_weakly(whole, image)?;
    Ok(whole)
}

/// Lists of constructors are joined, so the optimised copy of each would run as well.
fn skip_repeated_constructors(image: IrModule, originals: IrModule) {
    let lists = ["llvm.global_ctors", "llvm.global_dtors"].map(|name| image.variable(name));
    let records =
        lists.into_iter().flatten().filter_map(Value::initializer).flat_map(Value::operands);
    let functions = records.filter_map(|record| record.operands().get(1).copied());
    for function in functions.filter(|it| it.kind() == ValueKind::FUNCTION).collect::<Vec<Value>>()
    {
        if function.is_local() && originals.function(&function.name()).is_some() {
            let (nothing, builder) = image.define("check.nothing", Type::procedure(&[]));
            builder.finish();
            nothing.set_linkage(function.linkage());
            function.replace_with(nothing);
        }
    }
}
