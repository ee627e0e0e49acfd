/* Each team gets the bytes that ompx_dyn_cgroup_mem asks for, and its threads share them. */
#include "check.h"

enum { TEAMS = 6, N = 200 };

int main(void) {
  int sums[TEAMS];
#pragma omp target teams num_teams(TEAMS) thread_limit(64) ompx_dyn_cgroup_mem(N * sizeof(int)) map(from : sums)
#pragma omp parallel num_threads(3)
  {
    int *tile = llvm_omp_target_dynamic_shared_alloc();
#pragma omp for
    for (int i = 0; i < N; i++) tile[i] = i + omp_get_team_num();
#pragma omp single
    {
      int sum = 0;
      for (int i = 0; i < N; i++) sum += tile[i];
      sums[omp_get_team_num()] = sum;
    }
  }
  for (int team = 0; team < TEAMS; team++) CHECK(sums[team] == N * (N - 1) / 2 + N * team);
  CHECK(on_device());
  puts("ok");
}
