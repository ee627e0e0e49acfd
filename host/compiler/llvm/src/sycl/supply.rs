//! Giving a kernel its builtins, and refusing it if it needs what nothing defines.

use offramp_jit::sycl::{Lowering, LoweringTarget};

use super::builtins::BuiltinLibrary;
use super::prepare;
use super::reflection::{self, BUILTIN_PREFIX};
use crate::Result;
use crate::ir::{IrModule, Linkage, SHARED_MEMORY, Type, Value};

/// Ends the name of a builtin's second definition, which has the signature of C's function.
const STANDARD_SUFFIX: &str = ".std";

/// Answers the questions about the target, so that code for other targets is dropped.
pub fn fold_queries(module: IrModule, job: &Lowering<'_>) {
    for query in module.functions().into_iter().filter(|function| function.is_declaration()) {
        let result: Type = query.content_type().result();
        if let Some(value) =
            reflection::constant(&job.destination, &query.name(), job.sizes_fit_in_int)
            && result.is_integer()
        {
            let (answer, builder) = module.define("offramp.answer", query.content_type());
            builder.finish_with(result.constant(value));
            query.replace_with(answer);
        }
    }

    // Older compilers ask through variables.
    for variable in module.variables() {
        let (name, of) = (variable.name(), variable.content_type());
        if name.contains("__acpp_ir_constant_v")
            && name.contains("current_backend")
            && of.is_integer()
        {
            let backend: u64 =
                reflection::reflect(&job.destination, "compiler_backend").unwrap_or_default();
            variable.set_initializer(Some(of.constant(backend)));
            variable.set_constant(true);
        }
    }
}

/// The names that a kernel may use and nothing has defined.
pub struct Unresolved(Vec<String>);

/// Links in the builtins that the module declares, and `extra`.
pub fn builtins(
    module: IrModule,
    destination: &LoweringTarget,
    extra: &[&str],
) -> Result<Unresolved> {
    let is_needed = |symbol: &Value| {
        symbol.is_declaration()
            && !symbol.name().starts_with("llvm.")
            && symbol.address_space() != SHARED_MEMORY
    };
    let library = BuiltinLibrary::of(destination);
    let (supplied, mut missing): (Vec<String>, Vec<String>) =
        (module.symbols().into_iter().filter(is_needed).map(Value::name))
            .partition(|name| library.has(name));

    let variants = supplied.iter().flat_map(|name| [name.clone(), name.clone() + STANDARD_SUFFIX]);
    let wanted: Vec<String> = variants.chain(extra.iter().map(|&name| name.into())).collect();
    let definitions: IrModule = module.parse_companion(&library.text(wanted))?;
    prepare::make_inlinable(definitions);
    let defined = definitions.functions().into_iter().filter(|it| !it.is_declaration());
    let defined: Vec<String> = defined.map(Value::name).collect();
    module.link(definitions)?;

    for builtin in supplied.iter().filter_map(|name| module.function(name)) {
        for call in builtin.calls() {
            let signature = call.called_type();
            let standard = module.function(&(builtin.name() + STANDARD_SUFFIX));
            let mut variants = [Some(builtin), standard].into_iter().flatten();
            let callee = variants.find(|it| it.content_type() == signature).unwrap_or_else(|| {
                let name: String = format!("{} as {}", builtin.name(), signature.text());
                missing.push(name.clone());
                module.declare(&name, signature)
            });
            call.set_callee(callee);
        }
    }

    for name in defined.iter().filter(|name| !extra.contains(&name.as_str())) {
        module.function(name).inspect(|builtin| builtin.set_linkage(Linkage::INTERNAL));
    }
    Ok(Unresolved(missing))
}

impl Unresolved {
    /// Fails if the optimised module still uses any of them.
    pub fn refuse(mut self, module: IrModule) -> Result<()> {
        self.0.sort();
        self.0.dedup();
        let is_used = |name: &String| {
            let symbol: Option<Value> = module.function(name).or_else(|| module.variable(name));
            symbol.is_some_and(|symbol| !symbol.users().is_empty())
        };
        let (builtins, imports): (Vec<String>, Vec<String>) =
            self.0.into_iter().filter(is_used).partition(|name| name.starts_with(BUILTIN_PREFIX));
        let reasons = [
            (builtins, "it needs the builtin", "Offramp does not supply"),
            (imports, "it imports", "no registered object exports"),
        ];
        let reasons: Vec<String> = (reasons.iter().filter(|(names, ..)| !names.is_empty()))
            .map(|(names, need, lack)| format!("{need} `{}`, which {lack}", names.join("`, `")))
            .collect();
        if reasons.is_empty() { Ok(()) } else { Err(reasons.join("; ").into()) }
    }
}
