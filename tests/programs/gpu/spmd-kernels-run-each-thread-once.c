/* In a kernel that is parallel from its start, every thread of every team runs once, with its own
   numbers and its own private variables. */
#include "check.h"

enum { TEAMS = 4, THREADS = 70, COUNT = 3001 };

static void one_team(void) {
  int seen[THREADS] = {0}, threads = 0, base = 100;
#pragma omp target parallel num_threads(THREADS) firstprivate(base) map(tofrom : seen, threads)
  {
    base += omp_get_thread_num();
#pragma omp atomic
    seen[omp_get_thread_num()] += base;
    if (omp_get_thread_num() == 0) threads = omp_get_num_threads();
  }
  CHECK(threads > 1 && threads <= THREADS && base == 100);
  for (int i = 0; i < THREADS; i++) CHECK(seen[i] == (i < threads ? 100 + i : 0));
}

static void several_teams(void) {
  int runs[TEAMS][THREADS] = {{0}}, threads[TEAMS] = {0}, teams = 0;
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) map(tofrom : runs, threads, teams)
#pragma omp parallel num_threads(THREADS)
  {
    int team = omp_get_team_num(), me = omp_get_thread_num();
#pragma omp atomic
    runs[team][me]++;
    if (me == 0) threads[team] = omp_get_num_threads();
    if (me == 0 && team == 0) teams = omp_get_num_teams();
  }
  CHECK(teams > 1 && teams <= TEAMS);
  for (int team = 0; team < TEAMS; team++) {
    CHECK(team < teams ? threads[team] > 1 : threads[team] == 0);
    for (int i = 0; i < THREADS; i++) CHECK(runs[team][i] == (i < threads[team]));
  }
}

static void saxpy(int count) {
  float x[COUNT], y[COUNT], scale = 2.5f;
  for (int i = 0; i < COUNT; i++) x[i] = 2 * i, y[i] = 1;
#pragma omp target teams distribute parallel for map(to : x) map(tofrom : y)
  for (int i = 0; i < count; i++) y[i] += scale * x[i];
  for (int i = 0; i < COUNT; i++) CHECK(y[i] == (i < count ? 5 * i + 1 : 1));
}

int main(void) {
  CHECK(on_device());
  one_team();
  several_teams();
  saxpy(COUNT);
  saxpy(1);
  saxpy(0);
  puts("ok");
}
