; SYCL's builtins that are the same on every GPU.

define ptr addrspace(3) @__acpp_sscp_get_dynamic_local_memory() {
  ret ptr addrspace(3) @__offramp_dynamic_local
}
@__offramp_dynamic_local = external addrspace(3) global [0 x i8], align 16

; Leaves the console a record of `printf("%s", text)`: its length, the format and the text.
define void @__acpp_sscp_print(ptr %text) {
start:
  %field = getelementptr i8, ptr addrspace(1) @${SERVICES}, i64 ${CONSOLE_OFFSET}
  %console = load ptr, ptr addrspace(1) %field
  %is.absent = icmp eq ptr %console, null
  br i1 %is.absent, label %done, label %measure
measure:
  %index = phi i64 [ 0, %start ], [ %size, %measure ]
  %at = getelementptr i8, ptr %text, i64 %index
  %byte = load i8, ptr %at
  %size = add i64 %index, 1
  %is.end = icmp eq i8 %byte, 0
  br i1 %is.end, label %claim, label %measure
claim:
  %length = add i64 %size, 7
  %used = getelementptr i8, ptr %console, i64 ${USED_OFFSET}
  %first = atomicrmw add ptr %used, i64 %length monotonic
  %last = add i64 %first, %length
  %fits = icmp ule i64 %last, ${CONSOLE_CAPACITY}
  br i1 %fits, label %write, label %done
write:
  %output = getelementptr i8, ptr %console, i64 ${OUTPUT_OFFSET}
  %record = getelementptr i8, ptr %output, i64 %first
  %format = getelementptr i8, ptr %record, i64 4
  %string = getelementptr i8, ptr %record, i64 7
  %narrow = trunc i64 %length to i32
  store i32 %narrow, ptr %record, align 1
  store [3 x i8] c"%s\00", ptr %format, align 1
  call void @llvm.memcpy.p0.p0.i64(ptr %string, ptr %text, i64 %size, i1 false)
  br label %done
done:
  ret void
}
@${SERVICES} = weak protected addrspace(1) externally_initialized global [${SERVICES_SIZE} x i8] zeroinitializer, align 8
