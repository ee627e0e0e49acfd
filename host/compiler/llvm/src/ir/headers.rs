//! What the compiler takes LLVM's C interface to be, against the headers of the LLVM that it loads.

use std::fs;
use std::process::Command;

use offramp_jit::toolkits::Llvm;

use super::api::{initializers, prototypes};
use super::enums::{CONSTANTS, Opcode};
use super::handles::{Type, Value};

const HEADERS: &str = "Analysis BitWriter Comdat Core DebugInfo Error IRReader Linker Support Target \
    TargetMachine Transforms/PassBuilder";

/// C has two names for an integer of 64 bits, and LLVM uses both.
const PRELUDE: &str = "
template <class T> struct Plain { using Is = T; };
template <> struct Plain<unsigned long long> { using Is = unsigned long; };
template <class Result, class... Parameters> auto plain(Result (*)(Parameters...))
    -> typename Plain<Result>::Is (*)(typename Plain<Parameters>::Is...);
";

/// A type that crosses to LLVM.
pub(super) trait Spelled {
    fn in_c() -> String;
}

macro_rules! spell {
    ($($type:ty = $spelling:expr),*) => {$(
        impl $crate::ir::headers::Spelled for $type {
            fn in_c() -> String {
                $spelling.into()
            }
        }
    )*};
}
pub(super) use spell;

spell!(() = "void", i8 = "char", u8 = "char", i32 = "int", u32 = "unsigned");
spell!(u64 = "unsigned long", usize = "size_t");

impl<T: Spelled> Spelled for *const T {
    fn in_c() -> String {
        T::in_c() + " const *"
    }
}

impl<T: Spelled> Spelled for *mut T {
    fn in_c() -> String {
        T::in_c() + " *"
    }
}

/// The C type of a pointer to a function with this Rust signature.
macro_rules! prototype {
    ($parameters:tt) => { prototype!($parameters -> ()) };
    (($($parameter:ty),*) -> $result:ty) => {{
        use $crate::ir::headers::Spelled;
        let parameters: &[String] = &[$(<$parameter>::in_c()),*];
        format!("{} (*)({})", <$result>::in_c(), parameters.join(", "))
    }};
}
pub(super) use prototype;

/// The names of the functions and constants that the headers have otherwise.
fn disagreements(functions: &[(&str, String)], constants: &[(&str, &str, u32)]) -> Vec<String> {
    let include = |header: &str| format!("#include <llvm-c/{header}.h>\n");
    let mut text: String = HEADERS.split_whitespace().map(include).collect::<String>() + PRELUDE;
    let mut require = |name: &str, condition: String| {
        text += &format!("static_assert({condition}, \"<<{name}>>\");\n");
    };
    for (name, prototype) in functions {
        require(name, format!("__is_same(decltype(plain(&{name})), {prototype})"));
    }
    for (name, c_type, number) in constants {
        let is_of_type = format!("__is_convertible(decltype({name}), {c_type})");
        require(name, format!("{is_of_type} && sizeof({c_type}) == 4"));
        require(name, format!("unsigned({name}) == {number}u"));
    }

    let clang = Llvm::find().unwrap().linker.with_file_name("clang");
    let source = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    fs::write(&source, text).unwrap();
    let mut command = Command::new(&clang);
    command.args(["-fsyntax-only", "-ferror-limit=0", "-fno-caret-diagnostics", "-w", "-I"]);
    let output = command.arg(clang.with_file_name("../include")).arg(source.path()).output();
    let output = output.unwrap();

    // Any other error, such as a name that the headers lack, is given whole.
    let log = String::from_utf8_lossy(&output.stderr);
    let name_in = |line: &str| Some(line.rsplit_once("<<")?.1.strip_suffix(">>")?.to_owned());
    let errors = log.lines().filter(|line| line.contains("error: "));
    let names: Vec<String> = errors.map(|line| name_in(line).unwrap_or(line.into())).collect();
    assert_eq!(names.is_empty(), output.status.success(), "{log}");
    names
}

#[test]
fn every_function_has_its_signature_in_the_headers() {
    let initializers: Vec<String> = initializers().collect();
    let mut functions = prototypes();
    functions.extend(initializers.iter().map(|name| (name.as_str(), prototype!(()))));
    assert_eq!(disagreements(&functions, &[]), [""; 0]);
}

#[test]
fn every_constant_has_its_number_in_the_headers() {
    assert_eq!(disagreements(&[], CONSTANTS), [""; 0]);
}

#[test]
fn a_wrong_signature_or_number_is_found() {
    let functions = [
        ("LLVMTypeOf", prototype!((Value) -> Type)),
        ("LLVMGetAllocatedType", prototype!((Type) -> Type)),
        ("LLVMGetValueKind", prototype!((Value) -> Opcode)),
        ("LLVMGetOperand", prototype!((Value, usize) -> Value)),
        ("LLVMSetOperand", prototype!((Value, u32))),
    ];
    let constants = [
        ("LLVMLoad", "LLVMOpcode", 27),
        ("LLVMStore", "LLVMOpcode", 27),
        ("LLVMPrivateLinkage", "LLVMOpcode", 9),
    ];

    let wrong =
        ["GetAllocatedType", "GetValueKind", "GetOperand", "SetOperand", "Store", "PrivateLinkage"];
    assert_eq!(disagreements(&functions, &constants), wrong.map(|name| format!("LLVM{name}")));
}
