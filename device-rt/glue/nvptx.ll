; What Rust cannot express for NVIDIA.

; What `ompx_dyn_cgroup_mem` asks for. Every such declaration stands for the same memory.
@__omp_dynamic_shared = external hidden addrspace(3) global [0 x i8], align 16

define ptr @llvm_omp_target_dynamic_shared_alloc() alwaysinline {
  ret ptr addrspacecast (ptr addrspace(3) @__omp_dynamic_shared to ptr)
}

; LLVM's OpenMP pass cannot see into assembly, so it leaves a kernel's serial code to one thread.
define void @__offramp_forbid_spmd() alwaysinline {
  call void asm sideeffect "", ""() nounwind "llvm.assume"="omp_no_parallelism"
  ret void
}
