//! Joining an image with its providers, and making a shared object of the result.
//!
//! A provider's functions are copied in. Its variables are not: each has one copy, in the provider's
//! own loaded image, and is reached through a table that the host fills. So the code does not depend
//! on any address, and can be cached.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use offramp_jit::{IMPORT_TABLE, ImportedVariable};
use offramp_system::shared_memory;

use super::Result;
use super::ir::{
    Builder, GLOBAL_MEMORY, IrModule, Linkage, Opcode, SHARED_MEMORY, Type, Value, ValueKind,
};

/// The variables of which there must be one copy, each with the name that it is exported by.
fn single_copies(module: IrModule) -> Vec<(Value, String)> {
    let is_single = |variable: &Value| {
        let is_visible = !variable.is_local() && !variable.is_hidden();
        !variable.is_declaration()
            && variable.address_space() != SHARED_MEMORY
            && (is_visible || !variable.is_constant())
    };
    let named = |(index, variable): (usize, Value)| {
        (
            variable,
            if variable.is_local() { format!("__offramp_static_{index}") } else { variable.name() },
        )
    };
    module.variables().into_iter().filter(is_single).enumerate().map(named).collect()
}

/// Exports the image's kernels and variables, and returns their names.
pub fn export_own(module: IrModule) -> HashSet<String> {
    let kernels = module.functions().into_iter().filter(|function| function.is_kernel());
    let exports =
        single_copies(module).into_iter().chain(kernels.map(|kernel| (kernel, kernel.name())));
    let export = |(symbol, name): (Value, String)| {
        symbol.rename(&name);
        symbol.export();
        name
    };
    exports.map(export).collect()
}

/// Lets the optimiser drop or change all but `exports`.
pub fn internalize(module: IrModule, exports: &HashSet<String>) {
    for symbol in module.symbols() {
        if symbol.is_offered() && !exports.contains(&symbol.name()) {
            symbol.set_linkage(Linkage::INTERNAL);
        }
    }
}

/// Links `library` in, except what `module` defines already.
pub fn link_weakly(module: IrModule, library: IrModule) -> Result<()> {
    for symbol in library.symbols() {
        if symbol.is_offered() && symbol.linkage() != Linkage::AVAILABLE_EXTERNALLY {
            symbol.set_linkage(Linkage::WEAK);
        }
    }
    module.link(library)
}

/// Where each declared variable lives, by its name in the joined module.
pub type Homes = HashMap<String, ImportedVariable>;

pub fn link_provider(
    module: IrModule,
    provider: IrModule,
    index: usize,
    homes: &mut Homes,
) -> Result<()> {
    // The provider's own image runs its constructors.
    provider.drop_lists();
    for (variable, symbol) in single_copies(provider) {
        let is_mergeable = variable.linkage() != Linkage::EXTERNAL && !variable.is_local();
        if is_mergeable && module.variable(&symbol).is_some_and(|own| !own.is_declaration()) {
            continue;
        }
        let home = ImportedVariable { provider: index, symbol: symbol.clone() };
        homes.entry(symbol.clone()).or_insert_with(|| home.clone());
        variable.set_initializer(None);
        variable.set_linkage(Linkage::EXTERNAL);
        variable.rename(&format!("{symbol}.of.{index}"));
        homes.insert(variable.name(), home);
    }
    link_weakly(module, provider)
}

/// Makes each use of a provider's variable read its address from the table.
pub fn route_imports(module: IrModule, homes: &Homes) -> Result<Vec<ImportedVariable>> {
    let declared = module.variables().into_iter().filter(|variable| variable.is_declaration());
    let imports: Vec<(Value, ImportedVariable)> = declared
        .filter_map(|variable| Some((variable, homes.get(&variable.name())?.clone())))
        .collect();
    if imports.is_empty() {
        return Ok(Vec::new());
    }

    let table = module.add_words(&IMPORT_TABLE.to_string_lossy(), imports.len(), GLOBAL_MEMORY);
    table.export();
    table.make_externally_initialized();

    for (index, (variable, home)) in imports.iter().enumerate() {
        let address = |builder: Builder| {
            let word = builder.load_element(Type::integer(64), table, index);
            builder.cast(Opcode::INT_TO_POINTER, word, variable.type_of())
        };
        if let Err(UsedByData) = compute_at_run_time(*variable, &address) {
            let symbol = &home.symbol;
            return Err(format!(
                "a device variable is initialised with the address of another library's `{symbol}`"
            )
            .into());
        }
    }

    Ok(imports.into_iter().map(|(_, home)| home).collect())
}

/// A constant is in some variable's initialiser, where nothing can be computed.
struct UsedByData;

/// Replaces a constant in all code with what `compute` builds.
fn compute_at_run_time(
    constant: Value,
    compute: &dyn Fn(Builder) -> Value,
) -> std::result::Result<(), UsedByData> {
    constant.users().into_iter().try_for_each(|user| {
        let operands = user.operands();
        let is_it = |operand: Value| operand == constant;

        match user.kind() {
            ValueKind::INSTRUCTION => {
                let value = compute(Builder::at_entry_of(user));
                for (index, _) in
                    operands.iter().enumerate().filter(|&(_, &operand)| is_it(operand))
                {
                    user.set_operand(index, value);
                }
                Ok(())
            }
            ValueKind::CONSTANT_EXPRESSION => compute_at_run_time(user, &|builder| {
                let computed = compute(builder);
                let operands: Vec<Value> =
                    operands.iter().map(|&it| if is_it(it) { computed } else { it }).collect();
                match user.expression_opcode() {
                    Opcode::GET_ELEMENT_POINTER => {
                        builder.offset(user.indexed_type(), operands[0], &operands[1..])
                    }
                    binary if binary.is_binary() => {
                        builder.binary(binary, operands[0], operands[1])
                    }
                    cast => builder.cast(cast, operands[0], user.type_of()),
                }
            }),
            _ => Err(UsedByData),
        }
    })
}

/// Makes a shared object of an object file.
pub fn link_shared(linker: &Path, object: &[u8], options: &[&str]) -> Result<Vec<u8>> {
    // Standard input and output spare the need for a folder to write in.
    let mut input = fs::File::from(shared_memory::create_file("object", 0)?);
    std::io::Write::write_all(&mut input, object)?;
    let mut command = Command::new(linker);
    let output = command
        .args(["-shared", "--threads=1", "/dev/stdin", "-o", "-"])
        .args(options)
        .stdin(input)
        .output()?;
    if !output.status.success() {
        return Err(format!(
            "ld.lld failed ({}): {}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        )
        .into());
    }
    Ok(output.stdout)
}
