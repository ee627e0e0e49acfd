/* A kernel starts in a fresh initial task: a worksharing loop in it does every iteration, whether
   it was launched from a parallel region or with nowait, and its settings do not reach the host.
   Basis: OpenMP, target construct (the region is run by an initial thread). */
#include "check.h"

static int count_to(int n) {
  int done = 0;
#pragma omp for
  for (int i = 0; i < n; i++) done++;
  return done;
}

int main(void) {
  int done = 0;
#pragma omp target nowait map(from : done)
  done = count_to(80);
#pragma omp taskwait
  CHECK(done == 80);

#pragma omp parallel num_threads(2)
  {
    int mine = 0, level = -1;
#pragma omp target map(from : mine, level)
    mine = count_to(10), level = omp_get_level();
    CHECK(mine == 10 && level == 0);
  }

  int before = omp_get_max_threads();
#pragma omp target
  omp_set_num_threads(before + 1);
  CHECK(omp_get_max_threads() == before);
  puts("ok");
}
