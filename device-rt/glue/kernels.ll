; What a Rust kernel cannot express, for either vendor.

@__offramp_shared = external addrspace(3) global [0 x i8], align 16

define float @__offramp_atomic_add_float(ptr %at, float %value) alwaysinline {
  %old = atomicrmw fadd ptr %at, float %value monotonic
  ret float %old
}

define double @__offramp_atomic_add_double(ptr %at, double %value) alwaysinline {
  %old = atomicrmw fadd ptr %at, double %value monotonic
  ret double %old
}

; With `afn`, each of these becomes the GPU's own instruction.
define float @__offramp_native_exp2(float %x) alwaysinline {
  %result = call afn float @llvm.exp2.f32(float %x)
  ret float %result
}

define float @__offramp_native_log2(float %x) alwaysinline {
  %result = call afn float @${LOG2}(float %x)
  ret float %result
}

define float @__offramp_native_sin(float %x) alwaysinline {
  %result = call afn float @llvm.sin.f32(float %x)
  ret float %result
}

define float @__offramp_native_cos(float %x) alwaysinline {
  %result = call afn float @llvm.cos.f32(float %x)
  ret float %result
}

define float @__offramp_native_sqrt(float %x) alwaysinline {
  %result = call afn float @llvm.sqrt.f32(float %x)
  ret float %result
}

define float @__offramp_native_rsqrt(float %x) alwaysinline {
  %root = call afn contract float @llvm.sqrt.f32(float %x)
  %result = fdiv afn arcp contract float 1.0, %root
  ret float %result
}

define float @__offramp_native_recip(float %x) alwaysinline {
  %result = fdiv afn arcp float 1.0, %x
  ret float %result
}

; On gfx11, LLVM 22 leaves unfinished whatever code of a function is laid out after a trap.
define void @__offramp_trap() noinline noreturn nounwind cold {
  call void @llvm.trap()
  unreachable
}
