; SYCL's builtins on the CPU: the loop over a block's work items, and what each reads from it.

; let MATH = ${F}${f}
; let DEVICE =

; The JIT replaces each call with the entry point's record of the running item. Its words are the
; item's index on each axis, the address of the protocol's `Block`, the item's number, and whether it
; has met a barrier. A copy of the block follows, which the optimiser keeps in registers.
declare ptr @offramp.item() nounwind

; The JIT replaces the call of this with one of the kernel with the launch's values.
declare void @offramp.kernel(ptr)

; The protocol's `Entry`. The inner loop runs along x, so that it can be vectorised.
define void @offramp.entry(ptr %values, ptr %block, i32 %first, i32 %end) uwtable "probe-stack"="inline-asm" {
start:
  %item = alloca { [6 x i64], [${BLOCK_SIZE} x i8] }, align 8
  %copy = getelementptr i64, ptr %item, i64 6
  call void @llvm.memcpy.p0.p0.i64(ptr align 8 %copy, ptr align 8 %block, i64 ${BLOCK_SIZE}, i1 false)
  %at.block = getelementptr i64, ptr %item, i64 3
  store ptr %block, ptr %at.block
  %at.number = getelementptr i64, ptr %item, i64 4
  %at.met = getelementptr i64, ptr %item, i64 5
  store i64 0, ptr %at.met
  %at.y = getelementptr i64, ptr %item, i64 1
  %at.z = getelementptr i64, ptr %item, i64 2
  %of.width = getelementptr i8, ptr %block, i64 ${SIZE_OFFSET}
  %of.height = getelementptr i32, ptr %of.width, i64 1
  %width = load i32, ptr %of.width
  %height = load i32, ptr %of.height
  br label %rows
rows:
  %next = phi i32 [ %first, %start ], [ %after, %more ]
  %is.left = icmp ult i32 %next, %end
  br i1 %is.left, label %row, label %done
row:
  %line = udiv i32 %next, %width
  %from = urem i32 %next, %width
  %y = urem i32 %line, %height
  %z = udiv i32 %line, %height
  %y.wide = zext i32 %y to i64
  %z.wide = zext i32 %z to i64
  store i64 %y.wide, ptr %at.y
  store i64 %z.wide, ptr %at.z
  %base = sub i32 %next, %from
  %line.end = add i32 %base, %width
  %after = call i32 @llvm.umin.i32(i32 %line.end, i32 %end)
  %to = sub i32 %after, %base
  %base.wide = zext i32 %base to i64
  %from.wide = zext i32 %from to i64
  %to.wide = zext i32 %to to i64
  br label %items
items:
  %x = phi i64 [ %from.wide, %row ], [ %x.next, %go.on ]
  store i64 %x, ptr %item
  %number = add nuw i64 %base.wide, %x
  store i64 %number, ptr %at.number
  call void @offramp.kernel(ptr %values)
  %met = load i64, ptr %at.met
  %has.met = icmp ne i64 %met, 0
  br i1 %has.met, label %done, label %go.on
go.on:
  %x.next = add nuw nsw i64 %x, 1
  %is.inside = icmp ult i64 %x.next, %to.wide
  br i1 %is.inside, label %items, label %more
more:
  br label %rows
done:
  ret void
}

define ptr @offramp.word(i64 %index) {
  %item = call ptr @offramp.item()
  %r = getelementptr i64, ptr %item, i64 %index
  ret ptr %r
}

define ptr @offramp.field(i64 %offset) {
  %copy = call ptr @offramp.word(i64 6)
  %r = getelementptr i8, ptr %copy, i64 %offset
  ret ptr %r
}

; for AXIS,N in x,0 y,1 z,2
define i64 @__acpp_sscp_get_local_id_${AXIS}() {
  %at = call ptr @offramp.word(i64 ${N})
  %r = load i64, ptr %at
  ret i64 %r
}

; for Q,OFFSET in group_id,${INDEX_OFFSET} num_groups,${COUNT_OFFSET} local_size,${SIZE_OFFSET}
; for AXIS,N in x,0 y,1 z,2
define i64 @__acpp_sscp_get_${Q}_${AXIS}() {
  %axes = call ptr @offramp.field(i64 ${OFFSET})
  %at = getelementptr i32, ptr %axes, i64 ${N}
  %narrow = load i32, ptr %at
  %r = zext i32 %narrow to i64
  ret i64 %r
}

define ptr addrspace(3) @__acpp_sscp_get_dynamic_local_memory() {
  %at = call ptr @offramp.field(i64 ${SHARED_OFFSET})
  %shared = load ptr, ptr %at
  %r = addrspacecast ptr %shared to ptr addrspace(3)
  ret ptr addrspace(3) %r
}

; The fences keep accesses through `restrict` pointers on their side of the call.
define void @offramp.work_group_wait() {
  %at.block = call ptr @offramp.word(i64 3)
  %at.number = call ptr @offramp.word(i64 4)
  %at.met = call ptr @offramp.word(i64 5)
  %block = load ptr, ptr %at.block
  %wide = load i64, ptr %at.number
  %number = trunc i64 %wide to i32
  store i64 1, ptr %at.met
  %of.meet = getelementptr i8, ptr %block, i64 ${MEET_OFFSET}
  %meet = load ptr, ptr %of.meet
  fence syncscope("singlethread") seq_cst
  call i64 %meet(ptr %block, i32 %number, i32 ${WHOLE_BLOCK}, i64 0)
  fence syncscope("singlethread") seq_cst
  ret void
}

define void @offramp.sub_group_wait() {
  ret void
}

define i32 @offramp.shuffle(i32 %value, i32 %lane) {
  ret i32 %value
}

define void @__acpp_sscp_print(ptr %text) {
  call i32 (i32, ptr, ...) @dprintf(i32 1, ptr @offramp.string_format, ptr %text)
  ret void
}
declare i32 @dprintf(i32, ptr, ...)
@offramp.string_format = private constant [3 x i8] c"%s\00"
