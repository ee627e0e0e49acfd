/* Critical regions, locks and nested locks let one thread in at a time, and a lock in device memory
   does so across teams. */
#include "check.h"

enum { THREADS = 70, TEAMS = 4, COUNT = 280 };

/* Separate atomic steps, so that threads which are not kept apart lose updates even on a device
   that switches threads only at atomics. */
static void increment_in_two_steps(int *counter) {
  int value;
#pragma omp atomic read seq_cst
  value = *counter;
#pragma omp atomic write seq_cst
  *counter = value + 1;
}

static void count_in_critical_regions(int counts[3]) {
#pragma omp critical
  increment_in_two_steps(&counts[0]);
#pragma omp critical(outer)
  {
    increment_in_two_steps(&counts[1]);
#pragma omp critical(inner) hint(omp_sync_hint_contended)
    increment_in_two_steps(&counts[2]);
  }
#pragma omp critical(inner) hint(omp_sync_hint_contended)
  increment_in_two_steps(&counts[2]);
}

static void critical_regions(void) {
  int counts[3] = {0};
#pragma omp target parallel for num_threads(THREADS) map(tofrom : counts)
  for (int i = 0; i < COUNT; i++) count_in_critical_regions(counts);
  CHECK(counts[0] == COUNT && counts[1] == COUNT && counts[2] == 2 * COUNT);

  int by_team[TEAMS][3] = {{0}};
#pragma omp target teams distribute num_teams(TEAMS) thread_limit(64) map(tofrom : by_team)
  for (int row = 0; row < TEAMS; row++) {
#pragma omp parallel for num_threads(33)
    for (int i = 0; i < 50; i++) count_in_critical_regions(by_team[row]);
  }
  for (int row = 0; row < TEAMS; row++)
    CHECK(by_team[row][0] == 50 && by_team[row][1] == 50 && by_team[row][2] == 100);
}

/* The lanes of one of AMD's waves cannot wait for each other. */
static int may_contend(void) {
#ifdef __AMDGCN__
  return omp_get_thread_num() % 64 == 0;
#else
  return 1;
#endif
}

static void locks_across_teams(int teams) {
  omp_lock_t lock = {0};
  omp_nest_lock_t nested = {0};
  int counts[3] = {0};
#pragma omp target data map(alloc : lock, nested) map(tofrom : counts)
  {
#pragma omp target
    omp_init_lock(&lock), omp_init_nest_lock(&nested);
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(THREADS)
    for (int i = 0; i < COUNT; i++) {
      if (!may_contend()) continue;
#pragma omp atomic
      counts[2]++;
      omp_set_lock(&lock);
      increment_in_two_steps(&counts[0]);
      omp_unset_lock(&lock);
      omp_set_nest_lock(&nested), omp_set_nest_lock(&nested);
      increment_in_two_steps(&counts[1]);
      omp_unset_nest_lock(&nested);
      increment_in_two_steps(&counts[1]);
      omp_unset_nest_lock(&nested);
    }
#pragma omp target
    omp_destroy_lock(&lock), omp_destroy_nest_lock(&nested);
  }
  CHECK(counts[2] >= 2 * teams && counts[0] == counts[2] && counts[1] == 2 * counts[2]);
}

static void testing_a_lock_does_not_wait(void) {
  int when_held[2] = {-1, -1}, when_free[2] = {0}, depth = 0;
#pragma omp target map(tofrom : when_held, when_free, depth)
  {
    omp_lock_t lock;
    omp_nest_lock_t nested;
    omp_init_lock(&lock), omp_init_nest_lock(&nested);
#pragma omp parallel num_threads(2)
    {
      int me = omp_get_thread_num();
      if (me == 0) {
        omp_set_lock(&lock), omp_set_nest_lock(&nested);
        depth = omp_test_nest_lock(&nested);
      }
#pragma omp barrier
      if (me == 1) when_held[0] = omp_test_lock(&lock), when_held[1] = omp_test_nest_lock(&nested);
#pragma omp barrier
      if (me == 0) {
        omp_unset_lock(&lock);
        omp_unset_nest_lock(&nested), omp_unset_nest_lock(&nested);
      }
#pragma omp barrier
      if (me == 1) {
        if ((when_free[0] = omp_test_lock(&lock))) omp_unset_lock(&lock);
        if ((when_free[1] = omp_test_nest_lock(&nested))) omp_unset_nest_lock(&nested);
      }
    }
    omp_destroy_lock(&lock), omp_destroy_nest_lock(&nested);
  }
  CHECK(depth == 2 && !when_held[0] && !when_held[1] && when_free[0] && when_free[1] == 1);
}

int main(void) {
  CHECK(on_device());
  critical_regions();
  locks_across_teams(1);
  locks_across_teams(TEAMS);
  testing_a_lock_does_not_wait();
  puts("ok");
}
