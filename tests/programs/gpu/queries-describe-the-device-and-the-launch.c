/* The omp_* queries in a kernel agree with the host, the clauses and the threads that run. */
#include "check.h"

enum { TEAMS = 6, LIMIT = 100 };

static void devices(void) {
  for (int device = 0; device < omp_get_num_devices(); device++) {
    int number = -1, is_host = -1, processors = 0, teams = 0, team = -1;
#pragma omp target device(device) map(tofrom : number, is_host, processors, teams, team)
    {
      number = omp_get_device_num(), is_host = omp_is_initial_device();
      processors = omp_get_num_procs(), teams = omp_get_num_teams(), team = omp_get_team_num();
    }
    CHECK(number == device && is_host == 0 && processors >= 1 && teams == 1 && team == 0);
  }
}

static void teams_and_limits(void) {
  struct {
    int teams, team, limit, threads;
  } seen[TEAMS] = {0};
#pragma omp target teams num_teams(TEAMS) thread_limit(LIMIT) map(tofrom : seen)
  {
    int team = omp_get_team_num();
    seen[team].teams = omp_get_num_teams();
#pragma omp parallel num_threads(2 * LIMIT)
    if (omp_get_thread_num() == 1) {
      seen[team].team = omp_get_team_num(), seen[team].limit = omp_get_thread_limit();
      seen[team].threads = omp_get_num_threads();
    }
  }
  int teams = seen[0].teams;
  CHECK(teams > 1 && teams <= TEAMS);
  for (int team = 0; team < teams; team++) {
    CHECK(seen[team].teams == teams && seen[team].team == team && seen[team].limit <= LIMIT);
    CHECK(seen[team].threads > 1 && seen[team].threads <= seen[team].limit);
  }
}

static void max_threads(void) {
  int most[2] = {0}, granted[2] = {0};
#pragma omp target map(tofrom : most, granted)
  for (int i = 0; i < 2; i++) {
    if (i == 1) omp_set_num_threads(3);
    most[i] = omp_get_max_threads();
#pragma omp parallel
#pragma omp master
    granted[i] = omp_get_num_threads();
  }
  CHECK(granted[0] >= 1 && granted[0] <= most[0]);
  CHECK(most[1] == 3 && granted[1] > 1 && granted[1] <= 3);
}

static void the_clock_advances(void) {
  double start = 0, end = 0, tick = 0;
#pragma omp target map(tofrom : start, end, tick)
  {
    start = end = omp_get_wtime(), tick = omp_get_wtick();
    for (int i = 0; i < 10000000 && end == start; i++) end = omp_get_wtime();
  }
  CHECK(end > start && tick > 0 && tick < 1);
}

int main(void) {
  CHECK(on_device());
  devices();
  teams_and_limits();
  max_threads();
  the_clock_advances();
  puts("ok");
}
