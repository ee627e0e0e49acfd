/* A declare target variable defined in a shared library has one device copy, which the
   program's kernels and the library's kernels share; it is not the host copy.
   Basis: OpenMP, declare target (one corresponding list item per device). */
#include "check.h"

#pragma omp begin declare target
extern int level;
#pragma omp end declare target
int level_seen_by_library(void);

static int add_on_device(int step) {
  int seen = 0;
#pragma omp target map(from : seen)
  seen = level += step;
  return seen;
}

int main(void) {
  level = 1000; /* the device copy keeps the initial 7 */
  CHECK(add_on_device(1) == 8);
  CHECK(level == 1000);
  CHECK(level_seen_by_library() == 8);
#pragma omp target update to(level)
  CHECK(add_on_device(5) == 1005 && level == 1000);
#pragma omp target update from(level)
  CHECK(level == 1005);
  puts("ok");
}
