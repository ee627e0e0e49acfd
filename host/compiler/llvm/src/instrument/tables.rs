//! Numbering the sites, lines and variables that an image tells the checker of.

use std::collections::HashMap;

use offramp_jit::checked::{CodeSite, Frame, Tables, Variable};

use super::prepare::GENERATED;
use crate::ir::{DebugLocation, IrModule, Type, Value};

#[derive(Default)]
pub(super) struct TableWriter {
    pub(super) tables: Tables,
    texts: HashMap<String, u32>,
    frames: HashMap<DebugLocation, u32>,
    variables: HashMap<Variable, u32>,
    sites: HashMap<CodeSite, u32>,
}

fn intern<T: Clone + Eq + std::hash::Hash>(
    list: &mut Vec<T>,
    known: &mut HashMap<T, u32>,
    item: T,
) -> u32 {
    *known.entry(item).or_insert_with_key(|item| {
        list.push(item.clone());
        list.len() as u32 - 1
    })
}

/// A variable of type `of`, which is called `name`.
pub(super) fn variable_of(module: IrModule, name: &str, of: Type) -> Variable {
    let mut element: Type = of;
    while element.is_array() {
        element = element.parts()[0];
    }
    // Compilers also use an array of bytes for what has no type.
    let element = Some(module.size_of(element)).filter(|&size| of.is_array() && size > 1);
    Variable {
        name: name.into(),
        size: module.size_of(of) as u64,
        element: element.unwrap_or(0) as u64,
        ..Variable::default()
    }
}

/// The source's name for a local variable. LLVM adds to a name to make it unique, and the compilers' own
/// variables have dots in front.
pub(super) fn local_name(variable: Value) -> String {
    variable.name().split('.').next().unwrap_or_default().into()
}

impl TableWriter {
    fn text(&mut self, text: String) -> u32 {
        intern(&mut self.tables.texts, &mut self.texts, text)
    }

    fn frame(&mut self, location: DebugLocation) -> u32 {
        if let Some(&known) = self.frames.get(&location) {
            return known;
        }
        let frame = Frame {
            caller: location.caller().map(|caller| self.frame(caller)),
            file: self.text(location.file().to_string_lossy().into()),
            function: self.text(location.function()),
            line: location.line(),
        };
        self.tables.frames.push(frame);
        *self.frames.entry(location).or_insert(self.tables.frames.len() as u32 - 1)
    }

    pub(super) fn variable(&mut self, variable: Variable) -> u32 {
        intern(&mut self.tables.variables, &mut self.variables, variable)
    }

    fn add_site(&mut self, site: CodeSite) -> Value {
        Type::integer(32).constant(intern(&mut self.tables.sites, &mut self.sites, site).into())
    }

    /// The number of `instruction`, which has to do with `variable`.
    pub(super) fn site(&mut self, instruction: Value, variable: Option<u32>) -> Value {
        self.site_of_access(instruction, variable, 0, false)
    }

    /// The same for one that reads or `writes` `width` bytes.
    pub(super) fn site_of_access(
        &mut self,
        instruction: Value,
        variable: Option<u32>,
        width: u64,
        writes: bool,
    ) -> Value {
        let frame = instruction.debug_location().map(|location| self.frame(location));
        let is_generated: bool = instruction.has_mark(GENERATED);
        self.add_site(CodeSite { frame, variable, width: width as u32, writes, is_generated })
    }

    /// A site that only names a variable.
    pub(super) fn site_of_variable(&mut self, variable: u32) -> Value {
        self.add_site(CodeSite { variable: Some(variable), ..CodeSite::default() })
    }
}
