//! Values that a module names: what functions, variables and aliases share, and variables.

use super::api::llvm;
use super::enums::Visibility;
use super::handles::{ComdatRef, Handle};
use super::{Linkage, Type, Value, ValueKind};

impl Value {
    /// A function's signature, or the type of a variable's contents.
    pub fn content_type(self) -> Type {
        llvm!(GlobalGetValueType(self))
    }

    pub fn delete(self) {
        if self.kind() == ValueKind::FUNCTION {
            llvm!(DeleteFunction(self))
        } else {
            llvm!(DeleteGlobal(self))
        }
    }

    pub fn is_declaration(self) -> bool {
        llvm!(IsDeclaration(self)) != 0
    }

    pub fn linkage(self) -> Linkage {
        llvm!(GetLinkage(self))
    }

    pub fn set_linkage(self, linkage: Linkage) {
        llvm!(SetLinkage(self, linkage));
        if self.kind() != ValueKind::ALIAS {
            llvm!(SetComdat(self, ComdatRef::NULL));
        }
    }

    pub fn is_local(self) -> bool {
        matches!(self.linkage(), Linkage::INTERNAL | Linkage::PRIVATE)
    }

    /// Whether its module defines it for others.
    pub fn is_offered(self) -> bool {
        !self.is_declaration() && !self.is_local()
    }

    pub fn is_hidden(self) -> bool {
        llvm!(GetVisibility(self)) == Visibility::HIDDEN
    }

    /// Lets the host find the symbol, and keeps the optimiser from dropping it.
    pub fn export(self) {
        self.set_linkage(Linkage::EXTERNAL);
        llvm!(SetVisibility(self, Visibility::PROTECTED));
    }

    pub fn clear_metadata(self) {
        llvm!(GlobalClearMetadata(self));
    }

    /// What this variable starts as, unless it is only declared.
    pub fn initializer(self) -> Option<Self> {
        llvm!(GetInitializer(self)).present()
    }

    /// With `None`, the variable is only declared.
    pub fn set_initializer(self, content: Option<Self>) {
        llvm!(SetInitializer(self, content.unwrap_or(Self::NULL)));
    }

    /// Tells the optimiser that the host changes this variable before any code runs.
    pub fn make_externally_initialized(self) {
        llvm!(SetExternallyInitialized(self, true.into()));
    }

    pub fn is_constant(self) -> bool {
        llvm!(IsGlobalConstant(self)) != 0
    }

    pub fn set_constant(self, is_constant: bool) {
        llvm!(SetGlobalConstant(self, is_constant.into()));
    }

    pub fn make_thread_local(self) {
        llvm!(SetThreadLocal(self, true.into()));
    }
}
