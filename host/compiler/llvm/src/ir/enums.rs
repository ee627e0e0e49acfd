//! The numbers of LLVM's enumerations, each beside its name in the headers.
//!
//! They are not Rust enums, since LLVM returns many more values than are listed.

macro_rules! enumerations {
    ($(
        $(#[$about:meta])* $visibility:vis $name:ident: $c_type:ident {
            $($constant:ident = $number:expr => $c_name:ident,)*
        }
    )*) => {
        $(
            $(#[$about])*
            #[repr(transparent)]
            #[derive(Clone, Copy, PartialEq, Eq)]
            $visibility struct $name(u32);

            impl $name {
                $($visibility const $constant: Self = Self($number);)*
            }

            #[cfg(test)]
            super::headers::spell!($name = stringify!($c_type));
        )*

        /// Each constant's name in the headers, the C type that it is passed as, and its number here.
        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, &str, u32)] =
            &[$($((stringify!($c_name), stringify!($c_type), $name::$constant.0),)*)*];
    };
}

enumerations! {
    pub Linkage: LLVMLinkage {
        EXTERNAL = 0 => LLVMExternalLinkage,
        AVAILABLE_EXTERNALLY = 1 => LLVMAvailableExternallyLinkage,
        WEAK = 5 => LLVMWeakAnyLinkage,
        INTERNAL = 8 => LLVMInternalLinkage,
        PRIVATE = 9 => LLVMPrivateLinkage,
        EXTERNAL_WEAK = 12 => LLVMExternalWeakLinkage,
    }
    pub Opcode: LLVMOpcode {
        RETURN = 1 => LLVMRet,
        BRANCH = 2 => LLVMBr,
        SWITCH = 3 => LLVMSwitch,
        INVOKE = 5 => LLVMInvoke,
        ADD = 8 => LLVMAdd,
        SUBTRACT = 10 => LLVMSub,
        MULTIPLY = 12 => LLVMMul,
        UNSIGNED_DIVIDE = 14 => LLVMUDiv,
        SIGNED_DIVIDE = 15 => LLVMSDiv,
        REAL_REMAINDER = 19 => LLVMFRem,
        SHIFT_LEFT = 20 => LLVMShl,
        SHIFT_RIGHT = 21 => LLVMLShr,
        SIGNED_SHIFT_RIGHT = 22 => LLVMAShr,
        AND = 23 => LLVMAnd,
        OR = 24 => LLVMOr,
        XOR = 25 => LLVMXor,
        ALLOCATE = 26 => LLVMAlloca,
        LOAD = 27 => LLVMLoad,
        STORE = 28 => LLVMStore,
        GET_ELEMENT_POINTER = 29 => LLVMGetElementPtr,
        TRUNCATE = 30 => LLVMTrunc,
        ZERO_EXTEND = 31 => LLVMZExt,
        POINTER_TO_INT = 39 => LLVMPtrToInt,
        INT_TO_POINTER = 40 => LLVMIntToPtr,
        BIT_CAST = 41 => LLVMBitCast,
        PHI = 44 => LLVMPHI,
        CALL = 45 => LLVMCall,
        SELECT = 46 => LLVMSelect,
        EXTRACT_ELEMENT = 50 => LLVMExtractElement,
        INSERT_ELEMENT = 51 => LLVMInsertElement,
        SHUFFLE_VECTOR = 52 => LLVMShuffleVector,
        EXTRACT_VALUE = 53 => LLVMExtractValue,
        INSERT_VALUE = 54 => LLVMInsertValue,
        FENCE = 55 => LLVMFence,
        COMPARE_EXCHANGE = 56 => LLVMAtomicCmpXchg,
        ATOMIC_UPDATE = 57 => LLVMAtomicRMW,
        ADDRESS_SPACE_CAST = 60 => LLVMAddrSpaceCast,
        FREEZE = 68 => LLVMFreeze,
    }
    pub ValueKind: LLVMValueKind {
        ARGUMENT = 0 => LLVMArgumentValueKind,
        FUNCTION = 5 => LLVMFunctionValueKind,
        ALIAS = 6 => LLVMGlobalAliasValueKind,
        VARIABLE = 8 => LLVMGlobalVariableValueKind,
        CONSTANT_EXPRESSION = 10 => LLVMConstantExprValueKind,
        CONSTANT_INTEGER = 18 => LLVMConstantIntValueKind,
        NULL_POINTER = 20 => LLVMConstantPointerNullValueKind,
        INLINE_ASSEMBLY = 23 => LLVMInlineAsmValueKind,
        INSTRUCTION = 24 => LLVMInstructionValueKind,
    }
    /// How hard the code generator works.
    pub OptLevel: LLVMCodeGenOptLevel {
        LESS = 1 => LLVMCodeGenLevelLess,
        DEFAULT = 2 => LLVMCodeGenLevelDefault,
    }
    /// What the code generator writes.
    pub FileType: LLVMCodeGenFileType {
        ASSEMBLY = 0 => LLVMAssemblyFile,
        OBJECT = 1 => LLVMObjectFile,
    }

    pub(super) TypeKind: LLVMTypeKind {
        HALF = 1 => LLVMHalfTypeKind,
        FLOAT = 2 => LLVMFloatTypeKind,
        DOUBLE = 3 => LLVMDoubleTypeKind,
        INTEGER = 8 => LLVMIntegerTypeKind,
        STRUCT = 10 => LLVMStructTypeKind,
        ARRAY = 11 => LLVMArrayTypeKind,
        POINTER = 12 => LLVMPointerTypeKind,
    }
    pub(super) Visibility: LLVMVisibility {
        HIDDEN = 1 => LLVMHiddenVisibility,
        PROTECTED = 2 => LLVMProtectedVisibility,
    }
    pub(super) CallingConvention: unsigned {
        C = 0 => LLVMCCallConv,
        PTX_KERNEL = 71 => LLVMPTXKernelCallConv,
        AMDGPU_KERNEL = 91 => LLVMAMDGPUKERNELCallConv,
    }
    /// Where a function or a call keeps some attributes.
    pub(super) AttributeIndex: LLVMAttributeIndex {
        RESULT = 0 => LLVMAttributeReturnIndex,
        FUNCTION = u32::MAX => LLVMAttributeFunctionIndex,
    }
    pub(super) AtomicOrdering: LLVMAtomicOrdering {
        NOT_ATOMIC = 0 => LLVMAtomicOrderingNotAtomic,
        ACQUIRE = 4 => LLVMAtomicOrderingAcquire,
        RELEASE = 5 => LLVMAtomicOrderingRelease,
        ACQUIRE_RELEASE = 6 => LLVMAtomicOrderingAcquireRelease,
        SEQUENTIAL = 7 => LLVMAtomicOrderingSequentiallyConsistent,
    }
    pub(super) AtomicOperation: LLVMAtomicRMWBinOp {
        EXCHANGE = 0 => LLVMAtomicRMWBinOpXchg,
    }
    pub(super) DebugRecordKind: LLVMDbgRecordKind {
        LABEL = 0 => LLVMDbgRecordLabel,
    }
    pub(super) IntPredicate: LLVMIntPredicate {
        EQUAL = 32 => LLVMIntEQ,
    }
    pub(super) AssemblyDialect: LLVMInlineAsmDialect {
        ATT = 0 => LLVMInlineAsmDialectATT,
    }
    pub(super) VerifierAction: LLVMVerifierFailureAction {
        RETURN_STATUS = 2 => LLVMReturnStatusAction,
    }
    pub(super) RelocationModel: LLVMRelocMode {
        POSITION_INDEPENDENT = 2 => LLVMRelocPIC,
    }
    pub(super) CodeModel: LLVMCodeModel {
        DEFAULT = 0 => LLVMCodeModelDefault,
    }
}

impl Opcode {
    /// Whether it is arithmetic or logic on two operands.
    pub fn is_binary(self) -> bool {
        (Self::ADD.0..=Self::XOR.0).contains(&self.0)
    }

    /// Whether it gives a value another type.
    pub fn is_conversion(self) -> bool {
        (Self::TRUNCATE.0..=Self::BIT_CAST.0).contains(&self.0)
    }
}

impl AttributeIndex {
    /// The parameters come after the result.
    pub(super) fn parameter(index: usize) -> Self {
        Self(Self::RESULT.0 + 1 + index as u32)
    }
}
