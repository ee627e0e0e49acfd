/* Interop init, use and destroy with a depend clause each wait for the kernel that it names. */
#include "check.h"

static int x = 1;

static void start_tripling(void) {
#pragma omp target nowait depend(inout : x) map(always, from : x)
  x *= 3;
}

int main(void) {
  omp_interop_t queue = omp_interop_none;
#pragma omp target enter data map(to : x)
  x = -1;
  start_tripling();
#pragma omp interop init(targetsync : queue) depend(inout : x)
  CHECK(queue != omp_interop_none && x == 3);
  start_tripling();
#pragma omp interop use(queue) depend(inout : x)
  CHECK(x == 9);
  start_tripling();
#pragma omp interop destroy(queue) depend(inout : x)
  CHECK(queue == omp_interop_none && x == 27);
  puts("ok");
}
