//! Handing a kernel's allocations to the checker, which keeps them apart and does not soon reuse them.

use offramp_jit::checked::Hook;
use offramp_jit::checked::heap::{REQUIRED, VARIABLE, ZEROED};

use super::helpers::ask;
use super::replacing::replace_in_runtime;
use crate::Result;
use crate::ir::IrModule;

pub(super) const ALLOCATE_SHARED: &str = "__kmpc_alloc_shared";
pub(super) const FREE_SHARED: &str = "__kmpc_free_shared";

/// Each function that allocates, with its parameters and its kind. `%of` is an OpenMP allocator.
const ALLOCATORS: [(&str, &str, usize); 14] = [
    ("malloc", "i64 %size", 0),
    ("calloc", "i64 %count, i64 %size", ZEROED),
    ("aligned_alloc", "i64 %align, i64 %size", 0),
    ("_Znwm", "i64 %size", REQUIRED),
    ("_Znam", "i64 %size", REQUIRED),
    ("_ZnwmSt11align_val_t", "i64 %size, i64 %align", REQUIRED),
    ("_ZnamSt11align_val_t", "i64 %size, i64 %align", REQUIRED),
    ("omp_alloc", "i64 %size, i64 %of", 0),
    ("omp_calloc", "i64 %count, i64 %size, i64 %of", ZEROED),
    ("omp_aligned_alloc", "i64 %align, i64 %size, i64 %of", 0),
    ("omp_aligned_calloc", "i64 %align, i64 %count, i64 %size, i64 %of", ZEROED),
    ("__kmpc_alloc", "i32 %place, i64 %size, i64 %of", 0),
    ("__kmpc_aligned_alloc", "i32 %place, i64 %align, i64 %size, i64 %of", 0),
    (ALLOCATE_SHARED, "i64 %size", REQUIRED | VARIABLE),
];

const REALLOCATORS: [(&str, &str); 2] = [
    ("realloc", "ptr %block, i64 %size"),
    ("omp_realloc", "ptr %block, i64 %size, i64 %of, i64 %from"),
];

const RELEASERS: [(&str, &str); 12] = [
    ("free", "ptr %block"),
    ("_ZdlPv", "ptr %block"),
    ("_ZdaPv", "ptr %block"),
    ("_ZdlPvm", "ptr %block, i64 %size"),
    ("_ZdaPvm", "ptr %block, i64 %size"),
    ("_ZdlPvSt11align_val_t", "ptr %block, i64 %align"),
    ("_ZdaPvSt11align_val_t", "ptr %block, i64 %align"),
    ("_ZdlPvmSt11align_val_t", "ptr %block, i64 %size, i64 %align"),
    ("_ZdaPvmSt11align_val_t", "ptr %block, i64 %size, i64 %align"),
    ("omp_free", "ptr %block, i64 %of"),
    ("__kmpc_free", "i32 %place, ptr %block, i64 %of"),
    (FREE_SHARED, "ptr %block, i64 %size"),
];

/// The device runtime's handle of an allocator is this plus the logarithm of its alignment.
const MADE_ALLOCATORS: u64 = 1 << 12;

fn allocating(parameters: &str, kind: usize) -> String {
    let or = |name: &'static str, default: &'static str| {
        if parameters.contains(name) { name } else { default }
    };
    let (count, alignment, allocator) = (or("%count", "1"), or("%align", "1"), or("%of", "0"));
    // OpenMP's routines give nothing for no bytes.
    let gives_nothing = if allocator == "%of" { "icmp eq i64 %bytes, 0" } else { "add i1 0, 0" };
    format!(
        "%product = call {{i64, i1}} @llvm.umul.with.overflow.i64(i64 {count}, i64 %size)
        %low = extractvalue {{i64, i1}} %product, 0
        %is.huge = extractvalue {{i64, i1}} %product, 1
        %bytes = select i1 %is.huge, i64 -1, i64 %low
        %is.empty = {gives_nothing}
        br i1 %is.empty, label %nothing, label %something
        nothing:
        ret ptr null
        something:
        %logarithm = sub i64 {allocator}, {MADE_ALLOCATORS}
        %is.made = icmp ult i64 %logarithm, 64
        %shift = select i1 %is.made, i64 %logarithm, i64 0
        %its = shl i64 1, %shift
        %most = call i64 @llvm.umax.i64(i64 %its, i64 {alignment})
        %first = inttoptr i64 %bytes to ptr
        %second = inttoptr i64 %most to ptr
        {}",
        answering(Hook::Allocate, ["%first", "%second", &kind.to_string()])
    )
}

fn answering(hook: Hook, words: [&str; 3]) -> String {
    let call: String = ask(hook, "0", words);
    format!("%answer = {call}\n%new = extractvalue {{ptr, i64}} %answer, 0\nret ptr %new")
}

/// Replaces the device runtime's functions. A program's own allocator stays.
pub(super) fn replace_allocators(module: IrModule) -> Result<()> {
    let resizing = answering(Hook::Reallocate, ["%block", "%bytes", "0"]);
    let resizing = format!("%bytes = inttoptr i64 %size to ptr\n{resizing}");
    let releasing = format!("{}\nret void", ask(Hook::Release, "0", ["%block", "null", "0"]));
    let all = (ALLOCATORS.iter())
        .map(|&(name, parameters, kind)| (name, "ptr", parameters, allocating(parameters, kind)))
        .chain(REALLOCATORS.map(|(name, parameters)| (name, "ptr", parameters, resizing.clone())))
        .chain(RELEASERS.map(|(name, parameters)| (name, "void", parameters, releasing.clone())));
    replace_in_runtime(module, all)
}
