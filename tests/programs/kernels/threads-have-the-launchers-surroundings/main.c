/* Every thread of a kernel has OMP_STACKSIZE, and the rounding mode and the cores of the thread that launched
   it. With WITH_TASKS, libomp runs the kernels. */
#define _GNU_SOURCE
#include <fenv.h>
#include <sched.h>

#include "check.h"

#pragma omp declare target
__attribute__((noinline)) static long deep(void) {
  volatile char scratch[16 << 20];
  long sum = 0;
  for (long i = sizeof scratch - 1; i >= 0; i -= 4096) scratch[i] = 1, sum += scratch[i];
  return sum;
}

static int cores(void) {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  return CPU_COUNT(&set);
}
#pragma omp end declare target

static void launch(int mode) {
  int wrong = 0, threads = 0, expected = cores();
  fesetround(mode);
#pragma omp target map(tofrom : wrong, threads)
#pragma omp parallel num_threads(2) reduction(+ : wrong, threads)
  {
#pragma omp barrier
#ifdef WITH_TASKS
#pragma omp task
    deep();
#endif
    wrong += fegetround() != mode || deep() != 4096 || cores() != expected, threads++;
  }
  fesetround(FE_TONEAREST);
  CHECK(threads == 2 && wrong == 0);
}

int main(void) {
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) {
    launch(FE_UPWARD);
    launch(FE_TOWARDZERO);
#ifndef WITH_TASKS
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
#endif
    launch(FE_TONEAREST);
  }
  CHECK(on_device());
  puts("ok");
}
