; SYCL's builtins on NVIDIA's GPUs.

; let MATH = __nv_${F}${f}
; let DEVICE = device

; for Q,REGISTER in local_id,tid group_id,ctaid num_groups,nctaid local_size,ntid
; for AXIS in x y z
define i64 @__acpp_sscp_get_${Q}_${AXIS}() {
  %narrow = call i32 @llvm.nvvm.read.ptx.sreg.${REGISTER}.${AXIS}()
  %r = zext i32 %narrow to i64
  ret i64 %r
}

; The fence keeps accesses through `restrict` pointers on their side of the barrier.
define void @offramp.work_group_wait() {
  fence syncscope("block") acq_rel
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}

; The last warp of a block may be short.
define i32 @offramp.lanes() {
  %size = call i32 @__acpp_sscp_get_subgroup_size()
  %absent = sub i32 32, %size
  %r = lshr i32 -1, %absent
  ret i32 %r
}

define void @offramp.sub_group_wait() {
  %lanes = call i32 @offramp.lanes()
  fence syncscope("block") acq_rel
  call void @llvm.nvvm.bar.warp.sync(i32 %lanes)
  ret void
}

define i32 @offramp.shuffle(i32 %value, i32 %lane) {
  %lanes = call i32 @offramp.lanes()
  %r = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %lanes, i32 %value, i32 %lane, i32 31)
  ret i32 %r
}
