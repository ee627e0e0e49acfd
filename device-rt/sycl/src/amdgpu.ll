; SYCL's builtins on AMD's GPUs, for code object version 5 or later.

; let MATH = __ocml_${F}_${W}
; let DEVICE = agent

; for Q,REGISTER in local_id,workitem group_id,workgroup
; for AXIS in x y z
define i64 @__acpp_sscp_get_${Q}_${AXIS}() {
  %narrow = call i32 @llvm.amdgcn.${REGISTER}.id.${AXIS}()
  %r = zext i32 %narrow to i64
  ret i64 %r
}

; The hidden kernel arguments start with three block counts, and then three block sizes.
; for Q,T,OFFSET in num_groups,i32,0 local_size,i16,12
; for AXIS,N in x,0 y,1 z,2
define i64 @__acpp_sscp_get_${Q}_${AXIS}() {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %axes = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 ${OFFSET}
  %at = getelementptr inbounds ${T}, ptr addrspace(4) %axes, i64 ${N}
  %narrow = load ${T}, ptr addrspace(4) %at, !invariant.load !{}
  %r = zext ${T} %narrow to i64
  ret i64 %r
}

; for GROUP,SCOPE,BARRIER in work_group,workgroup,s sub_group,wavefront,wave
define void @offramp.${GROUP}_wait() {
  fence syncscope("${SCOPE}") release
  call void @llvm.amdgcn.${BARRIER}.barrier()
  fence syncscope("${SCOPE}") acquire
  ret void
}

define i32 @offramp.shuffle(i32 %value, i32 %lane) {
  %byte = shl i32 %lane, 2
  %r = call i32 @llvm.amdgcn.ds.bpermute(i32 %byte, i32 %value)
  ret i32 %r
}
