; A failed `assert`, as glibc's macro and newer releases of AdaptiveCpp spell it. It ends the launch.

; for NAME in __assert_fail __acpp_sscp_assert_fail
define void @${NAME}(ptr %condition, ptr %file, i32 %line, ptr %function) {
  call void @__acpp_sscp_print(ptr %file)
  call void @offramp.say_failed()
  call void @__acpp_sscp_print(ptr %condition)
  call void @offramp.say_newline()
  call void @llvm.trap()
  unreachable
}

define void @offramp.say_failed() {
  call void @__acpp_sscp_print(ptr addrspacecast (ptr addrspace(1) @__offramp_failed to ptr))
  ret void
}
@__offramp_failed = internal addrspace(1) constant [21 x i8] c": assertion failed: \00"

define void @offramp.say_newline() {
  call void @__acpp_sscp_print(ptr addrspacecast (ptr addrspace(1) @__offramp_newline to ptr))
  ret void
}
@__offramp_newline = internal addrspace(1) constant [2 x i8] c"\0A\00"
