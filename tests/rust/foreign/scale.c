// One kernel for each kind of device, from a C compiler that knows nothing of Offramp.
#if defined(__NVPTX__)
#define KERNEL __attribute__((nvptx_kernel))
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#elif defined(__AMDGPU__)
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#define THREAD __builtin_amdgcn_workitem_id_x()
#endif

#ifdef KERNEL
KERNEL void scale(signed char sign, float factor, const double *from, double *to) {
  to[THREAD] = sign * factor * from[THREAD];
}
#else
int not_a_function = 1;

void scale(signed char sign, float factor, const double *from, double *to) {
  for (int i = 0; i < 4; i++) to[i] = sign * factor * from[i];
}

// More of each kind than there are registers.
void weigh(long a, long b, long c, long d, long e, long f, double g, double h, double i, double j,
           double k, double l, double m, double n, int o, float p, double *out) {
  *out = a + b + c + d + e + f + 10 * (g + h + i + j + k + l + m + n) + 100 * o + 1000 * p;
}
#endif
