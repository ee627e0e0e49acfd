/* Prints the league and the control variables that each of two devices has, and then the host's. */
#include "check.h"

int main(int argc, char **argv) {
  for (int device = 0; device < 2; device++) {
    int teams = 0, threads = 0, mark = 1;
#pragma omp target teams distribute parallel for device(device) reduction(max : teams, threads) map(to : mark)
    for (int i = 0; i < 5000; i++) {
      teams = omp_get_num_teams(), threads = omp_get_num_threads();
      if (i == 0) mark = 2;
    }
    CHECK(mark == 1);
    printf("%d x %d\n", teams, threads);
  }

#ifdef ON_CPU
  for (int device = 0; device < 2; device++) {
    int seen[7];
#pragma omp target device(device) map(from : seen)
    {
      omp_sched_t kind;
      omp_get_schedule(&kind, &seen[0]);
      seen[1] = kind, seen[2] = omp_get_max_active_levels(), seen[3] = omp_get_dynamic();
      seen[4] = omp_get_max_teams();
      omp_set_dynamic(0);
#pragma omp parallel
#pragma omp single
      seen[5] = omp_get_num_threads();
#pragma omp parallel num_threads(9)
#pragma omp single
      seen[6] = omp_get_num_threads();
      omp_set_num_teams(11);
    }
    printf("schedule %d,%d levels %d dynamic %d teams %d threads %d of %d\n", seen[1], seen[0],
           seen[2], seen[3], seen[4], seen[5], seen[6]);
  }
  printf("host: teams %d threads %d\n", omp_get_max_teams(), omp_get_max_threads());
#endif
  puts("ok");
}
