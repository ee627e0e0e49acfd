/* Runs the faulty kernel that its argument names. With `none`, each thread takes the right path. */
#include <omp.h>
#include <stdio.h>
#include <string.h>

#pragma omp begin declare target
static int lacking(void) {
#if defined(__NVPTX__)
  return __nvvm_read_ptx_sreg_pm0();
#elif defined(__AMDGCN__)
  return __builtin_amdgcn_s_getpc();
#else
  return 0;
#endif
}

static void meet(int absent) {
  if (omp_get_thread_num() != absent) {
#pragma omp barrier
  }
}
#pragma omp end declare target

static void in_spmd_mode(int absent) {
#pragma omp target parallel num_threads(64) thread_limit(64)
  meet(absent);
}

/* The main thread's own work keeps the kernel generic. */
static void in_generic_mode(int absent, int threads) {
#pragma omp target thread_limit(128)
  {
    printf("%d threads\n", threads);
#pragma omp parallel num_threads(threads)
    meet(absent);
  }
}

static void call_intrinsic(int is_called) {
  int value = 0;
#pragma omp target map(value)
  if (is_called) value = lacking();
}

int main(int count, char **words) {
  const char *fault = words[count - 1];
  in_spmd_mode(strcmp(fault, "spmd") ? -1 : 3);
  in_generic_mode(strcmp(fault, "generic") ? -1 : 3, 128);
  in_generic_mode(strcmp(fault, "generic-part") ? -1 : 3, 40);
  call_intrinsic(!strcmp(fault, "intrinsic"));
  puts("ok");
}
