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
