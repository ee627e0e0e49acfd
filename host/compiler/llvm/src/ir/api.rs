//! The functions of LLVM's C interface that the compiler uses, from a library opened at run time.

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;

use crate::Result;

/// Any of LLVM's objects.
pub type Ref = *mut c_void;
type Text = *const c_char;
type Message = *mut *mut c_char;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[expect(non_snake_case, reason = "these are LLVM's names, less their prefix")]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            fn find(library: &Library) -> Result<Self> {
                // SAFETY: each function has this signature in LLVM's headers.
                unsafe { Ok(Self { $($name: *library.get(concat!("LLVM", stringify!($name)).as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    GetGlobalContext() -> Ref;
    ParseCommandLineOptions(i32, *const Text, Text);
    CreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> Ref;
    GetBufferStart(Ref) -> *const u8;
    GetBufferSize(Ref) -> usize;
    ParseIRInContext(Ref, Ref, *mut Ref, Message) -> i32;
    VerifyModule(Ref, u32, Message) -> i32;
    StripModuleDebugInfo(Ref) -> i32;
    LinkModules2(Ref, Ref) -> i32;
    GetTarget(Ref) -> Text;
    SetTarget(Ref, Text);
    GetDataLayoutStr(Ref) -> Text;
    SetModuleDataLayout(Ref, Ref);
    GetModuleDataLayout(Ref) -> Ref;
    ABISizeOfType(Ref, Ref) -> u64;

    GetFirstFunction(Ref) -> Ref;
    GetNextFunction(Ref) -> Ref;
    GetFirstGlobal(Ref) -> Ref;
    GetNextGlobal(Ref) -> Ref;
    GetFirstGlobalAlias(Ref) -> Ref;
    GetNextGlobalAlias(Ref) -> Ref;
    GetFirstBasicBlock(Ref) -> Ref;
    GetNextBasicBlock(Ref) -> Ref;
    GetFirstInstruction(Ref) -> Ref;
    GetNextInstruction(Ref) -> Ref;
    GetFirstUse(Ref) -> Ref;
    GetNextUse(Ref) -> Ref;
    GetUser(Ref) -> Ref;
    GetNamedFunction(Ref, Text) -> Ref;
    GetNamedGlobal(Ref, Text) -> Ref;
    AddFunction(Ref, Text, Ref) -> Ref;
    AddGlobalInAddressSpace(Ref, Ref, Text, u32) -> Ref;
    DeleteFunction(Ref);
    DeleteGlobal(Ref);

    GetInlineAsm(Ref, Text, usize, Text, usize, i32, i32, u32, i32) -> Ref;
    GetInlineAsmAsmString(Ref, *mut usize) -> *const u8;
    GetInlineAsmConstraintString(Ref, *mut usize) -> *const u8;
    GetValueName2(Ref, *mut usize) -> *const u8;
    SetValueName2(Ref, *const u8, usize);
    GetValueKind(Ref) -> u32;
    TypeOf(Ref) -> Ref;
    GlobalGetValueType(Ref) -> Ref;
    ReplaceAllUsesWith(Ref, Ref);
    GetNumOperands(Ref) -> i32;
    GetOperand(Ref, u32) -> Ref;
    SetOperand(Ref, u32, Ref);
    IsDeclaration(Ref) -> i32;
    GetLinkage(Ref) -> u32;
    SetLinkage(Ref, u32);
    GetVisibility(Ref) -> u32;
    SetVisibility(Ref, u32);
    SetComdat(Ref, Ref);
    SetAlignment(Ref, u32);
    GlobalClearMetadata(Ref);
    GetInitializer(Ref) -> Ref;
    SetInitializer(Ref, Ref);
    IsGlobalConstant(Ref) -> i32;
    SetGlobalConstant(Ref, i32);
    SetThreadLocal(Ref, i32);
    SetExternallyInitialized(Ref, i32);
    GetFunctionCallConv(Ref) -> u32;
    SetFunctionCallConv(Ref, u32);
    SetInstructionCallConv(Ref, u32);
    CountParams(Ref) -> u32;
    GetParam(Ref, u32) -> Ref;
    GetEnumAttributeKindForName(*const u8, usize) -> u32;
    GetEnumAttributeAtIndex(Ref, u32, u32) -> Ref;
    GetTypeAttributeValue(Ref) -> Ref;
    AddCallSiteAttribute(Ref, u32, Ref);
    GetStringAttributeAtIndex(Ref, u32, *const u8, u32) -> Ref;
    GetStringAttributeValue(Ref, *mut u32) -> *const u8;
    AddTargetDependentFunctionAttr(Ref, Text, Text);
    RemoveEnumAttributeAtIndex(Ref, u32, u32);
    RemoveStringAttributeAtIndex(Ref, u32, *const u8, u32);
    GetInstructionOpcode(Ref) -> u32;
    GetInstructionParent(Ref) -> Ref;
    GetBasicBlockParent(Ref) -> Ref;
    GetCalledValue(Ref) -> Ref;
    GetOrdering(Ref) -> u32;
    GetVolatile(Ref) -> i32;
    GetConstOpcode(Ref) -> u32;
    GetGEPSourceElementType(Ref) -> Ref;

    VoidType() -> Ref;
    IntType(u32) -> Ref;
    PointerTypeInContext(Ref, u32) -> Ref;
    ArrayType2(Ref, u64) -> Ref;
    FunctionType(Ref, *const Ref, u32, i32) -> Ref;
    GetTypeKind(Ref) -> u32;
    GetPointerAddressSpace(Ref) -> u32;
    ConstInt(Ref, u64, i32) -> Ref;
    ConstNull(Ref) -> Ref;
    ConstIntGetZExtValue(Ref) -> u64;

    CreateBuilder() -> Ref;
    AppendBasicBlock(Ref, Text) -> Ref;
    PositionBuilderAtEnd(Ref, Ref);
    PositionBuilderBefore(Ref, Ref);
    BuildCall2(Ref, Ref, Ref, *const Ref, u32, Text) -> Ref;
    BuildLoad2(Ref, Ref, Ref, Text) -> Ref;
    BuildStore(Ref, Ref, Ref) -> Ref;
    BuildGEP2(Ref, Ref, Ref, *const Ref, u32, Text) -> Ref;
    BuildCast(Ref, u32, Ref, Ref, Text) -> Ref;
    BuildBinOp(Ref, u32, Ref, Ref, Text) -> Ref;
    BuildGlobalStringPtr(Ref, Text, Text) -> Ref;
    BuildRetVoid(Ref) -> Ref;
    BuildUnreachable(Ref) -> Ref;

    GetBasicBlockTerminator(Ref) -> Ref;
    GetNumSuccessors(Ref) -> u32;
    GetSuccessor(Ref, u32) -> Ref;
    SetSuccessor(Ref, u32, Ref);
    MoveBasicBlockAfter(Ref, Ref);
    InstructionRemoveFromParent(Ref);
    InsertIntoBuilder(Ref, Ref);
    BuildBr(Ref, Ref) -> Ref;
    BuildCondBr(Ref, Ref, Ref, Ref) -> Ref;
    BuildICmp(Ref, u32, Ref, Ref, Text) -> Ref;
    BuildSelect(Ref, Ref, Ref, Ref, Text) -> Ref;
    BuildIntCast2(Ref, Ref, Ref, i32, Text) -> Ref;
    ConstNamedStruct(Ref, *const Ref, u32) -> Ref;
    GetNumContainedTypes(Ref) -> u32;
    GetSubtypes(Ref, *mut Ref);
    OffsetOfElement(Ref, Ref, u32) -> u64;
    RunPassesOnFunction(Ref, Text, Ref, Ref) -> Ref;

    WriteBitcodeToMemoryBuffer(Ref) -> Ref;
    SetModuleInlineAsm2(Ref, Text, usize);
    GetNamedMetadataNumOperands(Ref, Text) -> u32;
    GetNamedMetadataOperands(Ref, Text, *mut Ref);
    GetMDString(Ref, *mut u32) -> *const u8;
    ValueAsMetadata(Ref) -> Ref;
    ReplaceMDNodeOperandWith(Ref, u32, Ref);
    CreateEnumAttribute(Ref, u32, u64) -> Ref;
    AddAttributeAtIndex(Ref, u32, Ref);
    SetPersonalityFn(Ref, Ref);
    GetAlignment(Ref) -> u32;
    GetAllocatedType(Ref) -> Ref;
    GetCalledFunctionType(Ref) -> Ref;
    GetReturnType(Ref) -> Ref;
    TypeIsSized(Ref) -> i32;
    PrintTypeToString(Ref) -> Text;
    ConstAddrSpaceCast(Ref, Ref) -> Ref;
    InstructionEraseFromParent(Ref);
    BuildArrayAlloca(Ref, Ref, Ref, Text) -> Ref;
    BuildPointerCast(Ref, Ref, Ref, Text) -> Ref;
    BuildRet(Ref, Ref) -> Ref;

    GetTargetFromTriple(Text, *mut Ref, Message) -> i32;
    CreateTargetMachine(Ref, Text, Text, Text, u32, u32, u32) -> Ref;
    CreateTargetDataLayout(Ref) -> Ref;
    TargetMachineEmitToMemoryBuffer(Ref, Ref, u32, Message, *mut Ref) -> i32;
    CreatePassBuilderOptions() -> Ref;
    RunPasses(Ref, Text, Ref, Ref) -> Ref;
    GetErrorMessage(Ref) -> *mut c_char;
}

static API: OnceLock<Api> = OnceLock::new();

pub fn load(path: &Path) -> Result<()> {
    if API.get().is_some() {
        return Ok(());
    }
    // SAFETY: the user installed this LLVM. It is never unloaded, and its initialisers take nothing.
    let library = unsafe {
        let library: &Library = Box::leak(Box::new(Library::new(path)?));
        for target in ["NVPTX", "AMDGPU", "X86"] {
            for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
                // A target that is left out is reported when it is asked for.
                if let Ok(initialize) = library
                    .get::<extern "C" fn()>(format!("LLVMInitialize{target}{part}").as_bytes())
                {
                    initialize();
                }
            }
        }
        library
    };
    let api = Api::find(library)?;
    API.get_or_init(|| api);
    Ok(())
}

pub fn get() -> &'static Api {
    API.get().expect("`serve` loads LLVM first")
}

/// Calls a function of LLVM's.
macro_rules! llvm {
    ($name:ident($($argument:expr),*)) => {
        // SAFETY: the wrappers pass live objects of the kinds that the function takes. Input that
        // breaks LLVM's own assumptions can crash only this process, which its parent reports.
        unsafe { ($crate::ir::api::get().$name)($($argument),*) }
    };
}
pub(crate) use llvm;
