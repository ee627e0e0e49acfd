/* The kernels of timings.c as a CUDA or HIP programmer would write them: one thread for each element. */
enum { BLOCK = 256 };

#ifdef __NVPTX__
static long place(void) { return (long)__nvvm_read_ptx_sreg_ctaid_x() * BLOCK + __nvvm_read_ptx_sreg_tid_x(); }
#else
static long place(void) { return (long)__builtin_amdgcn_workgroup_id_x() * BLOCK + __builtin_amdgcn_workitem_id_x(); }
#endif

__attribute__((device_kernel)) void bare_add(float *y, const float *x, long count) {
  long i = place();
  if (i < count) y[i] += x[i];
}

__attribute__((device_kernel)) void bare_stencil(float *y, const float *x, long side) {
  long i = place(), row = (int)i / (int)side, column = i - row * side;
  if (row > 0 && row < side - 1 && column > 0 && column < side - 1)
    y[i] += 0.25f * (x[i - 1] + x[i + 1] + x[i - side] + x[i + side]);
}
