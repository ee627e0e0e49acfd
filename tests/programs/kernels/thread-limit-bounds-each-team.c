/* thread_limit caps the parallel regions of each team, and does not outlast its kernel. */
#include "check.h"

int main(void) {
  int sizes[2] = {0}, limits[2] = {0}, mark = 1, host_limit = omp_get_thread_limit();
#pragma omp target teams num_teams(2) thread_limit(3) map(tofrom : sizes, limits) map(to : mark)
#pragma omp parallel num_threads(8)
#pragma omp single
  {
    int team = omp_get_team_num();
    sizes[team] = omp_get_num_threads(), limits[team] = omp_get_thread_limit();
    if (team == 0) mark++;
  }
  CHECK(mark == 1 && omp_get_thread_limit() == host_limit);
  /* OpenMP lets the limit be lower than the clause asks, and the team smaller than the limit. */
  for (int team = 0; team < 2; team++)
    CHECK(1 <= sizes[team] && sizes[team] <= limits[team] && limits[team] <= 3);

  int size = 0;
#pragma omp target parallel num_threads(4) map(from : size)
#pragma omp single
  size = omp_get_num_threads();
  CHECK(size == 4);
  puts("ok");
}
