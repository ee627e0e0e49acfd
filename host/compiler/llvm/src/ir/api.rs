//! The functions of LLVM's C interface that the compiler uses, from a library opened at run time.

use std::ffi::c_char;
use std::path::Path;
use std::sync::OnceLock;

use offramp_system::arch;
use offramp_system::loader::{Resolve, Scope};

use super::enums::*;
use super::handles::*;
use crate::Result;

type LlvmBool = i32;
type Chars = *const c_char;

/// Where a function puts its complaint.
type MessageSlot = *mut *mut c_char;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[expect(non_snake_case, reason = "these are LLVM's names, less their prefix")]
        pub(super) struct LlvmApi {
            $(pub(super) $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl LlvmApi {
            fn find(library: Scope) -> Result<Self> {
                // SAFETY: each function has this signature in LLVM's headers, as a test checks.
                unsafe { Ok(Self { $($name: function(library, concat!("LLVM", stringify!($name)))?,)* }) }
            }
        }

        /// Each function's symbol, and its type as C spells it.
        #[cfg(test)]
        pub(super) fn prototypes() -> Vec<(&'static str, String)> {
            use super::headers::prototype;
            vec![$((concat!("LLVM", stringify!($name)), prototype!(($($parameter),*) $(-> $result)?)),)*]
        }
    };
}

functions! {
    // Modules.
    GetGlobalContext() -> ContextRef;
    CreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Chars) -> BufferRef;
    GetBufferStart(BufferRef) -> *const u8;
    GetBufferSize(BufferRef) -> usize;
    ParseIRInContext(ContextRef, BufferRef, *mut IrModule, MessageSlot) -> LlvmBool;
    WriteBitcodeToMemoryBuffer(IrModule) -> BufferRef;
    PrintModuleToString(IrModule) -> *mut c_char;
    VerifyModule(IrModule, VerifierAction, MessageSlot) -> LlvmBool;
    StripModuleDebugInfo(IrModule) -> LlvmBool;
    SetModuleInlineAsm2(IrModule, Chars, usize);
    LinkModules2(IrModule, IrModule) -> LlvmBool;
    GetTarget(IrModule) -> Chars;
    SetTarget(IrModule, Chars);
    GetDataLayoutStr(IrModule) -> Chars;
    SetModuleDataLayout(IrModule, LayoutRef);
    GetModuleDataLayout(IrModule) -> LayoutRef;
    ABISizeOfType(LayoutRef, Type) -> u64;
    OffsetOfElement(LayoutRef, Type, u32) -> u64;

    // Metadata.
    GetNamedMetadataNumOperands(IrModule, Chars) -> u32;
    GetNamedMetadataOperands(IrModule, Chars, *mut Value);
    GetMDString(Value, *mut u32) -> *const u8;
    ValueAsMetadata(Value) -> MetadataRef;
    ReplaceMDNodeOperandWith(Value, u32, MetadataRef);
    GlobalClearMetadata(Value);

    // Any value.
    GetValueName2(Value, *mut usize) -> *const u8;
    SetValueName2(Value, *const u8, usize);
    GetValueKind(Value) -> ValueKind;
    TypeOf(Value) -> Type;
    GetNumOperands(Value) -> i32;
    GetOperand(Value, u32) -> Value;
    SetOperand(Value, u32, Value);
    GetFirstUse(Value) -> UseRef;
    GetNextUse(UseRef) -> UseRef;
    GetUser(UseRef) -> Value;
    ReplaceAllUsesWith(Value, Value);
    GetAlignment(Value) -> u32;
    SetAlignment(Value, u32);

    // Constants.
    ConstInt(Type, u64, LlvmBool) -> Value;
    ConstNull(Type) -> Value;
    ConstNamedStruct(Type, *mut Value, u32) -> Value;
    ConstArray2(Type, *mut Value, u64) -> Value;
    ConstAddrSpaceCast(Value, Type) -> Value;
    ConstIntGetZExtValue(Value) -> u64;
    GetConstOpcode(Value) -> Opcode;
    GetInlineAsm(Type, Chars, usize, Chars, usize, LlvmBool, LlvmBool, AssemblyDialect, LlvmBool) -> Value;
    GetInlineAsmAsmString(Value, *mut usize) -> *const u8;
    GetInlineAsmConstraintString(Value, *mut usize) -> *const u8;

    // Symbols.
    GetFirstFunction(IrModule) -> Value;
    GetNextFunction(Value) -> Value;
    GetFirstGlobal(IrModule) -> Value;
    GetNextGlobal(Value) -> Value;
    GetFirstGlobalAlias(IrModule) -> Value;
    GetNextGlobalAlias(Value) -> Value;
    GetNamedFunction(IrModule, Chars) -> Value;
    GetNamedGlobal(IrModule, Chars) -> Value;
    AddFunction(IrModule, Chars, Type) -> Value;
    AddGlobalInAddressSpace(IrModule, Type, Chars, u32) -> Value;
    DeleteFunction(Value);
    DeleteGlobal(Value);
    GlobalGetValueType(Value) -> Type;
    IsDeclaration(Value) -> LlvmBool;
    GetLinkage(Value) -> Linkage;
    SetLinkage(Value, Linkage);
    GetVisibility(Value) -> Visibility;
    SetVisibility(Value, Visibility);
    SetComdat(Value, ComdatRef);
    GetInitializer(Value) -> Value;
    SetInitializer(Value, Value);
    IsGlobalConstant(Value) -> LlvmBool;
    SetGlobalConstant(Value, LlvmBool);
    SetThreadLocal(Value, LlvmBool);
    SetExternallyInitialized(Value, LlvmBool);

    // Functions and their attributes.
    GetFunctionCallConv(Value) -> CallingConvention;
    SetFunctionCallConv(Value, CallingConvention);
    SetPersonalityFn(Value, Value);
    CountParams(Value) -> u32;
    GetParam(Value, u32) -> Value;
    GetEnumAttributeKindForName(*const u8, usize) -> u32;
    CreateEnumAttribute(ContextRef, u32, u64) -> AttributeRef;
    GetEnumAttributeAtIndex(Value, AttributeIndex, u32) -> AttributeRef;
    GetEnumAttributeValue(AttributeRef) -> u64;
    GetTypeAttributeValue(AttributeRef) -> Type;
    GetStringAttributeAtIndex(Value, AttributeIndex, *const u8, u32) -> AttributeRef;
    GetStringAttributeValue(AttributeRef, *mut u32) -> *const u8;
    AddAttributeAtIndex(Value, AttributeIndex, AttributeRef);
    AddCallSiteAttribute(Value, AttributeIndex, AttributeRef);
    GetCallSiteEnumAttribute(Value, AttributeIndex, u32) -> AttributeRef;
    RemoveCallSiteEnumAttribute(Value, AttributeIndex, u32);
    AddTargetDependentFunctionAttr(Value, Chars, Chars);
    RemoveEnumAttributeAtIndex(Value, AttributeIndex, u32);
    RemoveStringAttributeAtIndex(Value, AttributeIndex, *const u8, u32);

    // Basic blocks.
    GetFirstBasicBlock(Value) -> BasicBlock;
    GetNextBasicBlock(BasicBlock) -> BasicBlock;
    AppendBasicBlock(Value, Chars) -> BasicBlock;
    InsertBasicBlock(BasicBlock, Chars) -> BasicBlock;
    MoveBasicBlockAfter(BasicBlock, BasicBlock);
    GetBasicBlockParent(BasicBlock) -> Value;
    GetBasicBlockTerminator(BasicBlock) -> Value;
    GetNumSuccessors(Value) -> u32;
    GetSuccessor(Value, u32) -> BasicBlock;
    SetSuccessor(Value, u32, BasicBlock);

    // Instructions.
    GetFirstInstruction(BasicBlock) -> Value;
    GetNextInstruction(Value) -> Value;
    GetInstructionOpcode(Value) -> Opcode;
    GetInstructionParent(Value) -> BasicBlock;
    InstructionRemoveFromParent(Value);
    InstructionEraseFromParent(Value);
    GetCalledValue(Value) -> Value;
    GetCalledFunctionType(Value) -> Type;
    SetInstructionCallConv(Value, CallingConvention);
    GetOrdering(Value) -> AtomicOrdering;
    GetVolatile(Value) -> LlvmBool;
    GetAllocatedType(Value) -> Type;
    GetGEPSourceElementType(Value) -> Type;

    // Types.
    VoidType() -> Type;
    IntType(u32) -> Type;
    PointerTypeInContext(ContextRef, u32) -> Type;
    ArrayType2(Type, u64) -> Type;
    FunctionType(Type, *mut Type, u32, LlvmBool) -> Type;
    GetTypeKind(Type) -> TypeKind;
    GetPointerAddressSpace(Type) -> u32;
    GetReturnType(Type) -> Type;
    GetNumContainedTypes(Type) -> u32;
    GetSubtypes(Type, *mut Type);
    TypeIsSized(Type) -> LlvmBool;
    PrintTypeToString(Type) -> *mut c_char;

    // The builder.
    CreateBuilder() -> Builder;
    PositionBuilderAtEnd(Builder, BasicBlock);
    PositionBuilderBefore(Builder, Value);
    InsertIntoBuilder(Builder, Value);
    BuildCall2(Builder, Type, Value, *mut Value, u32, Chars) -> Value;
    BuildLoad2(Builder, Type, Value, Chars) -> Value;
    BuildStore(Builder, Value, Value) -> Value;
    BuildMemCpy(Builder, Value, u32, Value, u32, Value) -> Value;
    BuildArrayAlloca(Builder, Type, Value, Chars) -> Value;
    BuildGEP2(Builder, Type, Value, *mut Value, u32, Chars) -> Value;
    BuildCast(Builder, Opcode, Value, Type, Chars) -> Value;
    BuildIntCast2(Builder, Value, Type, LlvmBool, Chars) -> Value;
    BuildPointerCast(Builder, Value, Type, Chars) -> Value;
    BuildBinOp(Builder, Opcode, Value, Value, Chars) -> Value;
    BuildICmp(Builder, IntPredicate, Value, Value, Chars) -> Value;
    BuildSelect(Builder, Value, Value, Value, Chars) -> Value;
    BuildGlobalStringPtr(Builder, Chars, Chars) -> Value;
    BuildBr(Builder, BasicBlock) -> Value;
    BuildCondBr(Builder, Value, BasicBlock, BasicBlock) -> Value;
    BuildSwitch(Builder, Value, BasicBlock, u32) -> Value;
    AddCase(Value, Value, BasicBlock);
    BuildRet(Builder, Value) -> Value;
    BuildRetVoid(Builder) -> Value;
    BuildUnreachable(Builder) -> Value;

    // What instrumenting needs.
    GetMDKindIDInContext(ContextRef, *const u8, u32) -> u32;
    GetMetadata(Value, u32) -> Value;
    SetMetadata(Value, u32, Value);
    MDNodeInContext2(ContextRef, *mut MetadataRef, usize) -> MetadataRef;
    MetadataAsValue(ContextRef, MetadataRef) -> Value;
    InstructionGetDebugLoc(Value) -> MetadataRef;
    DILocationGetLine(MetadataRef) -> u32;
    DILocationGetScope(MetadataRef) -> MetadataRef;
    DILocationGetInlinedAt(MetadataRef) -> MetadataRef;
    DIScopeGetFile(MetadataRef) -> MetadataRef;
    DIFileGetDirectory(MetadataRef, *mut u32) -> *const u8;
    DIFileGetFilename(MetadataRef, *mut u32) -> *const u8;
    GetFirstDbgRecord(Value) -> DebugRecordRef;
    GetNextDbgRecord(DebugRecordRef) -> DebugRecordRef;
    DbgRecordGetKind(DebugRecordRef) -> DebugRecordKind;
    DbgVariableRecordGetValue(DebugRecordRef, u32) -> Value;
    DbgVariableRecordGetVariable(DebugRecordRef) -> MetadataRef;
    GetSyncScopeID(ContextRef, *const u8, usize) -> u32;
    GetAtomicSyncScopeID(Value) -> u32;
    GetCmpXchgSuccessOrdering(Value) -> AtomicOrdering;
    GetAtomicRMWBinOp(Value) -> AtomicOperation;
    GetAsString(Value, *mut usize) -> *const u8;
    ConstStringInContext2(ContextRef, *const u8, usize, LlvmBool) -> Value;
    ConstStructInContext(ContextRef, *mut Value, u32, LlvmBool) -> Value;
    StoreSizeOfType(LayoutRef, Type) -> u64;
    GetIncomingBlock(Value, u32) -> BasicBlock;
    AddIncoming(Value, *mut Value, *mut BasicBlock, u32);
    BuildPhi(Builder, Type, Chars) -> Value;
    BuildExtractValue(Builder, Value, u32, Chars) -> Value;
    BuildMemSet(Builder, Value, Value, Value, u32) -> Value;
    BuildMemMove(Builder, Value, u32, Value, u32, Value) -> Value;

    // The optimiser and the code generator.
    ParseCommandLineOptions(i32, *const Chars, Chars);
    GetTargetFromTriple(Chars, *mut TargetRef, MessageSlot) -> LlvmBool;
    CreateTargetMachine(TargetRef, Chars, Chars, Chars, OptLevel, RelocationModel, CodeModel) -> MachineRef;
    CreateTargetDataLayout(MachineRef) -> LayoutRef;
    TargetMachineEmitToMemoryBuffer(MachineRef, IrModule, FileType, MessageSlot, *mut BufferRef) -> LlvmBool;
    CreatePassBuilderOptions() -> PassOptionsRef;
    RunPasses(IrModule, Chars, MachineRef, PassOptionsRef) -> ErrorRef;
    RunPassesOnFunction(Value, Chars, MachineRef, PassOptionsRef) -> ErrorRef;
    GetErrorMessage(ErrorRef) -> *mut c_char;
}

/// # Safety
/// `F` must be the type of the function with this symbol.
unsafe fn function<F: Copy>(library: Scope, symbol: &str) -> Result<F> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.function(&super::c(symbol)) };
    found.ok_or_else(|| format!("LLVM's library lacks `{symbol}`").into())
}

static API: OnceLock<LlvmApi> = OnceLock::new();

/// The functions that make the back ends available. Each takes and gives nothing.
pub(super) fn initializers() -> impl Iterator<Item = String> {
    const PARTS: [&str; 5] = ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"];
    let targets = ["NVPTX", "AMDGPU", arch::LLVM_BACK_END].into_iter();
    let all = targets.flat_map(|target| PARTS.map(|part| format!("LLVMInitialize{target}{part}")));
    // LLVM writes PTX, but does not read it.
    all.filter(|name| name != "LLVMInitializeNVPTXAsmParser")
}

/// Opens LLVM's library, unless one is open. Nothing else here works until then.
pub fn load(path: &Path) -> Result<()> {
    if API.get().is_some() {
        return Ok(());
    }

    // SAFETY: the user installed this LLVM, and it is never unloaded.
    let library = unsafe { Scope::open(path, Resolve::Lazily) }?;
    for symbol in initializers() {
        // A target that is left out is reported when it is asked for.
        // SAFETY: each has this signature in LLVM's headers, as a test checks.
        if let Ok(initialize) = unsafe { function::<extern "C" fn()>(library, &symbol) } {
            initialize();
        }
    }

    let api = LlvmApi::find(library)?;
    API.get_or_init(|| api);
    Ok(())
}

pub(super) fn get() -> &'static LlvmApi {
    API.get().expect("`serve` loads LLVM first")
}

/// Calls a function of LLVM's. Only this folder can.
macro_rules! llvm {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: each handle came from LLVM, and its type is the one that the function takes. The
        // wrappers pass live text and arrays. Which sort of value a function wants is not in its
        // type, and input can break LLVM's assumptions too: either ends only this process, whose
        // parent reports it.
        unsafe { ($crate::ir::api::get().$name)($($argument),*) }
    };
}
pub(super) use llvm;
