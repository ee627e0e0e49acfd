; Work groups and sub-groups: their numbering, barriers and collectives.

; for NAME,Q in size,size index,id
define i32 @offramp.axes.${NAME}(i32 %axis) {
  %x = call i64 @__acpp_sscp_get_local_${Q}_x()
  %y = call i64 @__acpp_sscp_get_local_${Q}_y()
  %z = call i64 @__acpp_sscp_get_local_${Q}_z()
  %is.x = icmp eq i32 %axis, 0
  %is.y = icmp eq i32 %axis, 1
  %later = select i1 %is.y, i64 %y, i64 %z
  %wide = select i1 %is.x, i64 %x, i64 %later
  %r = trunc i64 %wide to i32
  ret i32 %r
}

define i32 @offramp.work_group_size() {
  %x = call i32 @offramp.axes.size(i32 0)
  %y = call i32 @offramp.axes.size(i32 1)
  %z = call i32 @offramp.axes.size(i32 2)
  %plane = mul i32 %x, %y
  %r = mul i32 %plane, %z
  ret i32 %r
}

define i32 @offramp.work_group_index() {
  %width = call i32 @offramp.axes.size(i32 0)
  %height = call i32 @offramp.axes.size(i32 1)
  %x = call i32 @offramp.axes.index(i32 0)
  %y = call i32 @offramp.axes.index(i32 1)
  %z = call i32 @offramp.axes.index(i32 2)
  %planes = mul i32 %z, %height
  %line = add i32 %planes, %y
  %lines = mul i32 %line, %width
  %r = add i32 %lines, %x
  ret i32 %r
}

; for NAME,OP in __acpp_sscp_get_subgroup_id,udiv __acpp_sscp_get_subgroup_local_id,urem offramp.sub_group_index,urem
define i32 @${NAME}() {
  %index = call i32 @offramp.work_group_index()
  %r = ${OP} i32 %index, ${SUB_GROUP}
  ret i32 %r
}

; for NAME in __acpp_sscp_get_subgroup_size offramp.sub_group_size
define i32 @${NAME}() {
  %all = call i32 @offramp.work_group_size()
  %id = call i32 @__acpp_sscp_get_subgroup_id()
  %earlier = mul i32 %id, ${SUB_GROUP}
  %left = sub i32 %all, %earlier
  %r = call i32 @llvm.umin.i32(i32 %left, i32 ${SUB_GROUP})
  ret i32 %r
}

define i32 @__acpp_sscp_get_subgroup_max_size() {
  ret i32 ${SUB_GROUP}
}

define i32 @__acpp_sscp_get_num_subgroups() {
  %all = call i32 @offramp.work_group_size()
  %last = sub i32 %all, 1
  %whole = udiv i32 %last, ${SUB_GROUP}
  %r = add i32 %whole, 1
  ret i32 %r
}

; Waiting orders accesses within the group, so only a wider scope needs fences.
; for GROUP in work_group sub_group
define void @__acpp_sscp_${GROUP}_barrier(i32 %scope, i32 %order) {
  %is.wide = icmp ugt i32 %scope, 2
  %needed = select i1 %is.wide, i32 %order, i32 0
  call void @offramp.before(i32 %needed, i32 %scope)
  call void @offramp.${GROUP}_wait()
  call void @offramp.after(i32 %needed, i32 %scope)
  ret void
}

; Gives each item the value of the one that it names, which is unspecified if there is none.
define i64 @offramp.work_group_read(i64 %value, i32 %source) {
  %own = call i32 @offramp.work_group_index()
  %to = getelementptr i64, ptr addrspace(3) @__offramp_exchange, i32 %own
  store i64 %value, ptr addrspace(3) %to
  call void @offramp.work_group_wait()
  %inside = urem i32 %source, ${MAX_GROUP}
  %from = getelementptr i64, ptr addrspace(3) @__offramp_exchange, i32 %inside
  %any = load i64, ptr addrspace(3) %from
  %r = freeze i64 %any
  call void @offramp.work_group_wait()
  ret i64 %r
}
@__offramp_exchange = internal addrspace(3) global [${MAX_GROUP} x i64] undef, align 8

define i64 @offramp.sub_group_read(i64 %value, i32 %source) {
  %lane = urem i32 %source, ${SUB_GROUP}
  %halves = bitcast i64 %value to <2 x i32>
  %low = extractelement <2 x i32> %halves, i32 0
  %high = extractelement <2 x i32> %halves, i32 1
  %other.low = call i32 @offramp.shuffle(i32 %low, i32 %lane)
  %other.high = call i32 @offramp.shuffle(i32 %high, i32 %lane)
  %half = insertelement <2 x i32> poison, i32 %other.low, i32 0
  %both = insertelement <2 x i32> %half, i32 %other.high, i32 1
  %r = bitcast <2 x i32> %both to i64
  ret i64 %r
}

; for GROUP in work_group sub_group
; for T,WIDEN,NARROW in i8,zext,trunc i16,zext,trunc i32,zext,trunc i64,bitcast,bitcast
define ${T} @__acpp_sscp_${GROUP}_select_${T}(${T} %x, i32 %source) {
  %wide = ${WIDEN} ${T} %x to i64
  %other = call i64 @offramp.${GROUP}_read(i64 %wide, i32 %source)
  %r = ${NARROW} i64 %other to ${T}
  ret ${T} %r
}

; for GROUP in work_group sub_group
; for T in i8 i16 i32 i64
define ${T} @__acpp_sscp_${GROUP}_broadcast_${T}(i32 %source, ${T} %x) {
  %r = call ${T} @__acpp_sscp_${GROUP}_select_${T}(${T} %x, i32 %source)
  ret ${T} %r
}

; for GROUP in work_group sub_group
; for NAME,OP in shl,add shr,sub permute,xor
; for T in i8 i16 i32 i64
define ${T} @__acpp_sscp_${GROUP}_${NAME}_${T}(${T} %x, i32 %distance) {
  %own = call i32 @offramp.${GROUP}_index()
  %source = ${OP} i32 %own, %distance
  %r = call ${T} @__acpp_sscp_${GROUP}_select_${T}(${T} %x, i32 %source)
  ret ${T} %r
}

; The operations are +, *, min, max, &, |, ^, && and ||, counted from 0.
; for K,SIGN in i,s u,u
; for BITS,T in 8,i8 16,i16 32,i32 64,i64
define ${T} @offramp.combine.${K}${BITS}(i32 %op, ${T} %a, ${T} %b) {
  %is.a = icmp ne ${T} %a, 0
  %is.b = icmp ne ${T} %b, 0
  %both = and i1 %is.a, %is.b
  %either = or i1 %is.a, %is.b
  %v0 = add ${T} %a, %b
  %v1 = mul ${T} %a, %b
  %v2 = call ${T} @llvm.${SIGN}min.${T}(${T} %a, ${T} %b)
  %v3 = call ${T} @llvm.${SIGN}max.${T}(${T} %a, ${T} %b)
  %v4 = and ${T} %a, %b
  %v5 = or ${T} %a, %b
  %v6 = xor ${T} %a, %b
  %v7 = zext i1 %both to ${T}
  %v8 = zext i1 %either to ${T}
  %low = call ${T} @offramp.pick.${T}(i32 %op, i32 0, ${T} %v0, ${T} %v1, ${T} %v2, ${T} %v3, ${T} %v8)
  %r = call ${T} @offramp.pick.${T}(i32 %op, i32 4, ${T} %v4, ${T} %v5, ${T} %v6, ${T} %v7, ${T} %low)
  ret ${T} %r
}

; for W,T,I in f16,half,i16 f32,float,i32 f64,double,i64
define ${I} @offramp.combine.${W}(i32 %op, ${I} %a.bits, ${I} %b.bits) {
  %a = bitcast ${I} %a.bits to ${T}
  %b = bitcast ${I} %b.bits to ${T}
  %v0 = fadd ${T} %a, %b
  %v1 = fmul ${T} %a, %b
  %v2 = call ${T} @llvm.minnum.${W}(${T} %a, ${T} %b)
  %v3 = call ${T} @llvm.maxnum.${W}(${T} %a, ${T} %b)
  %value = call ${T} @offramp.pick.${T}(i32 %op, i32 0, ${T} %v0, ${T} %v1, ${T} %v2, ${T} %v3, ${T} %a)
  %r = bitcast ${T} %value to ${I}
  ret ${I} %r
}

; for T in i8 i16 i32 i64 half float double
define ${T} @offramp.pick.${T}(i32 %op, i32 %first, ${T} %v0, ${T} %v1, ${T} %v2, ${T} %v3, ${T} %other) {
  %index = sub i32 %op, %first
  switch i32 %index, label %none [ i32 0, label %a  i32 1, label %b  i32 2, label %c  i32 3, label %d ]
a:
  ret ${T} %v0
b:
  ret ${T} %v1
c:
  ret ${T} %v2
d:
  ret ${T} %v3
none:
  ret ${T} %other
}

; Each round doubles the run of items whose total an item holds, so the first ends with all of them.
; for GROUP in work_group sub_group
; for W,T,I in i8,i8,i8 i16,i16,i16 i32,i32,i32 i64,i64,i64 u8,i8,i8 u16,i16,i16 u32,i32,i32 u64,i64,i64 f16,i16,i16 f32,float,i32 f64,double,i64
define ${T} @__acpp_sscp_${GROUP}_reduce_${W}(i32 %op, ${T} %x) {
start:
  %own = call i32 @offramp.${GROUP}_index()
  %size = call i32 @offramp.${GROUP}_size()
  %bits = bitcast ${T} %x to ${I}
  br label %rounds
rounds:
  %total = phi ${I} [ %bits, %start ], [ %next, %round ]
  %run = phi i32 [ 1, %start ], [ %twice, %round ]
  %is.short = icmp ult i32 %run, %size
  br i1 %is.short, label %round, label %done
round:
  %source = add i32 %own, %run
  %other = call ${I} @__acpp_sscp_${GROUP}_select_${I}(${I} %total, i32 %source)
  %joined = call ${I} @offramp.combine.${W}(i32 %op, ${I} %total, ${I} %other)
  %exists = icmp ult i32 %source, %size
  %next = select i1 %exists, ${I} %joined, ${I} %total
  %twice = shl i32 %run, 1
  br label %rounds
done:
  %all = call ${I} @__acpp_sscp_${GROUP}_select_${I}(${I} %total, i32 0)
  %r = bitcast ${I} %all to ${T}
  ret ${T} %r
}

; for GROUP in work_group sub_group
; for NAME,OP,TEST in any,5,ne all,4,ne none,5,eq
define i1 @__acpp_sscp_${GROUP}_${NAME}(i1 %vote) {
  %wide = zext i1 %vote to i32
  %votes = call i32 @__acpp_sscp_${GROUP}_reduce_u32(i32 ${OP}, i32 %wide)
  %r = icmp ${TEST} i32 %votes, 0
  ret i1 %r
}
