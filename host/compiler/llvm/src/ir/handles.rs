//! A distinct type for each kind of object that LLVM hands out.
//!
//! Only LLVM can make one that is not null, and only this folder can make one that is. Nothing is
//! freed, so a handle lasts until the object is erased from its module.

use std::ffi::c_void;
use std::iter::successors;

pub(super) trait Handle: Copy + PartialEq {
    const NULL: Self;

    fn present(self) -> Option<Self> {
        (self != Self::NULL).then_some(self)
    }

    /// The list that starts with this one, and ends where `next` gives null.
    fn chain(self, next: impl Fn(Self) -> Self) -> Vec<Self> {
        successors(self.present(), |&object| next(object).present()).collect()
    }
}

macro_rules! handles {
    ($($(#[$about:meta])* $visibility:vis $handle:ident = $c_type:ident;)*) => {$(
        $(#[$about])*
        #[repr(transparent)]
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        $visibility struct $handle(*mut c_void);

        impl Handle for $handle {
            const NULL: Self = Self(std::ptr::null_mut());
        }

        #[cfg(test)]
        super::headers::spell!($handle = stringify!($c_type));
    )*};
}

handles! {
    /// A translation unit.
    pub IrModule = LLVMModuleRef;
    /// A function, variable, instruction or constant.
    pub Value = LLVMValueRef;
    pub Type = LLVMTypeRef;
    pub BasicBlock = LLVMBasicBlockRef;
    /// A place at which instructions are added.
    pub Builder = LLVMBuilderRef;

    pub(super) AttributeRef = LLVMAttributeRef;
    pub(super) BufferRef = LLVMMemoryBufferRef;
    pub(super) ComdatRef = LLVMComdatRef;
    pub(super) ContextRef = LLVMContextRef;
    pub(super) DebugRecordRef = LLVMDbgRecordRef;
    pub(super) ErrorRef = LLVMErrorRef;
    pub(super) LayoutRef = LLVMTargetDataRef;
    pub(super) MachineRef = LLVMTargetMachineRef;
    pub(super) MetadataRef = LLVMMetadataRef;
    pub(super) PassOptionsRef = LLVMPassBuilderOptionsRef;
    pub(super) TargetRef = LLVMTargetRef;
    pub(super) UseRef = LLVMUseRef;
}
