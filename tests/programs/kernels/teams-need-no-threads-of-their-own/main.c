/* With OMP_NUM_THREADS=1, as for one MPI rank on each core, a GPU's clauses start no thread. */
#include "check.h"
#include "status.h"

int main(void) {
  int teams = 0, threads = 0;
#pragma omp target teams distribute parallel for num_teams(256) thread_limit(256) reduction(max : teams, threads)
  for (int i = 0; i < 100000; i++) teams = omp_get_num_teams(), threads = omp_get_num_threads();
  CHECK(teams >= 32 && threads == 1);

#pragma omp target teams reduction(min : teams)
  teams = omp_get_num_teams();
  CHECK(teams == 12);

  CHECK(process_status("Threads") == 1 && on_device());
  puts("ok");
}
