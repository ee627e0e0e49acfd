; What Rust cannot express for NVIDIA. clang turns most calls of printf into vprintf by itself.

define i32 @printf(ptr %format, ...) {
  %list = alloca ptr
  call void @llvm.va_start.p0(ptr %list)
  %arguments = load ptr, ptr %list
  %printed = call i32 @vprintf(ptr %format, ptr %arguments)
  call void @llvm.va_end.p0(ptr %list)
  ret i32 %printed
}

declare i32 @vprintf(ptr, ptr)

; What `ompx_dyn_cgroup_mem` asks for. Every such declaration stands for the same memory.
@__omp_dynamic_shared = external hidden addrspace(3) global [0 x i8], align 16

define ptr @llvm_omp_target_dynamic_shared_alloc() alwaysinline {
  ret ptr addrspacecast (ptr addrspace(3) @__omp_dynamic_shared to ptr)
}
