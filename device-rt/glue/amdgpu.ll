; What Rust cannot express for AMD: address spaces and fence scopes.

; The hidden kernel arguments start with three block counts, and then three block sizes.
define i32 @__offramp_blocks(i64 %axis) alwaysinline {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %field = getelementptr inbounds i32, ptr addrspace(4) %hidden, i64 %axis
  %count = load i32, ptr addrspace(4) %field, align 4, !invariant.load !{}
  ret i32 %count
}

define i32 @__offramp_threads(i64 %axis) alwaysinline {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %sizes = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 12
  %field = getelementptr inbounds i16, ptr addrspace(4) %sizes, i64 %axis
  %size = load i16, ptr addrspace(4) %field, align 2, !invariant.load !{}, !range !{i16 1, i16 1025}
  %wide = zext i16 %size to i32
  ret i32 %wide
}

define i32 @__offramp_warp_size() alwaysinline {
  %size = call i32 @llvm.amdgcn.wavefrontsize()
  ret i32 %size
}

define void @__offramp_fence_block() alwaysinline {
  fence syncscope("workgroup") acq_rel
  ret void
}

define void @__offramp_fence_device() alwaysinline {
  fence syncscope("agent") seq_cst
  ret void
}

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
