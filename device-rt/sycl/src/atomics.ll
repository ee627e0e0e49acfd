; Atomics. An order is relaxed, acquire, release, acq_rel or seq_cst, and a scope is the item, its
; sub-group, its group, the device or the system, each counted from 0. Both are constants in most
; kernels, so the branches fold away. An access is relaxed, between the fences that its order needs.

; for KIND in acquire release seq_cst
define void @offramp.fence.${KIND}(i32 %scope) {
  %is.system = icmp eq i32 %scope, 4
  br i1 %is.system, label %system, label %device
system:
  fence ${KIND}
  ret void
device:
  fence syncscope("${DEVICE}") ${KIND}
  ret void
}

; for SIDE,KIND,ORDER in before,release,2 after,acquire,1
define void @offramp.${SIDE}(i32 %order, i32 %scope) {
  switch i32 %order, label %relaxed [ i32 ${ORDER}, label %weak  i32 3, label %weak  i32 4, label %strong ]
weak:
  call void @offramp.fence.${KIND}(i32 %scope)
  ret void
strong:
  call void @offramp.fence.seq_cst(i32 %scope)
  ret void
relaxed:
  ret void
}

define void @__acpp_sscp_memory_fence(i32 %scope, i32 %order) {
  call void @offramp.before(i32 %order, i32 %scope)
  call void @offramp.after(i32 %order, i32 %scope)
  ret void
}

; for T,BYTES in i8,1 i16,2 i32,4 i64,8
define ${T} @__acpp_sscp_atomic_load_${T}(i32 %space, i32 %order, i32 %scope, ptr %at) {
  call void @offramp.before(i32 %order, i32 %scope)
  %r = load atomic ${T}, ptr %at monotonic, align ${BYTES}
  call void @offramp.after(i32 %order, i32 %scope)
  ret ${T} %r
}

; for T,BYTES in i8,1 i16,2 i32,4 i64,8
define void @__acpp_sscp_atomic_store_${T}(i32 %space, i32 %order, i32 %scope, ptr %at, ${T} %x) {
  call void @offramp.before(i32 %order, i32 %scope)
  store atomic ${T} %x, ptr %at monotonic, align ${BYTES}
  call void @offramp.after(i32 %order, i32 %scope)
  ret void
}

; for NAME,OP,K in exchange,xchg,i fetch_and,and,i fetch_or,or,i fetch_xor,xor,i fetch_add,add,i fetch_add,add,u fetch_sub,sub,i fetch_sub,sub,u fetch_min,min,i fetch_min,umin,u fetch_max,max,i fetch_max,umax,u
; for BITS,T in 8,i8 16,i16 32,i32 64,i64
; or NAME,OP,K in fetch_add,fadd,f fetch_sub,fsub,f fetch_min,fmin,f fetch_max,fmax,f
; for BITS,T in 32,float 64,double
define ${T} @__acpp_sscp_atomic_${NAME}_${K}${BITS}(i32 %space, i32 %order, i32 %scope, ptr %at, ${T} %x) {
  call void @offramp.before(i32 %order, i32 %scope)
  %is.system = icmp eq i32 %scope, 4
  br i1 %is.system, label %system, label %device
system:
  %of.system = atomicrmw ${OP} ptr %at, ${T} %x monotonic
  br label %done
device:
  %of.device = atomicrmw ${OP} ptr %at, ${T} %x syncscope("${DEVICE}") monotonic
  br label %done
done:
  %r = phi ${T} [ %of.system, %system ], [ %of.device, %device ]
  call void @offramp.after(i32 %order, i32 %scope)
  ret ${T} %r
}

; for STRENGTH in weak strong
; for T in i8 i16 i32 i64
define i1 @__acpp_sscp_cmp_exch_${STRENGTH}_${T}(i32 %space, i32 %success, i32 %failure, i32 %scope, ptr %at, ptr %expected, ${T} %x) {
  call void @offramp.before(i32 %success, i32 %scope)
  %old = load ${T}, ptr %expected
  %outcome = cmpxchg ptr %at, ${T} %old, ${T} %x monotonic monotonic
  %r = extractvalue { ${T}, i1 } %outcome, 1
  br i1 %r, label %stored, label %failed
stored:
  call void @offramp.after(i32 %success, i32 %scope)
  ret i1 true
failed:
  %found = extractvalue { ${T}, i1 } %outcome, 0
  store ${T} %found, ptr %expected
  call void @offramp.after(i32 %failure, i32 %scope)
  ret i1 false
}
