/* Sequential code between parallel regions runs once for each team, and the regions see the locals
   of the team's main thread, however many, large or deeply stacked they are. */
#include "check.h"

enum { TEAMS = 4, THREADS = 40, LARGE = 3000, DEPTH = 24, FRAME = 50 };

static void alternate_sequential_and_parallel_code(void) {
  int results[TEAMS] = {0}, steps[TEAMS] = {0}, teams = 0;
#pragma omp target teams num_teams(TEAMS) thread_limit(128) map(tofrom : results, steps, teams)
  {
    int team = omp_get_team_num(), value = team, cells[100];
    if (team == 0) teams = omp_get_num_teams();
    for (int round = 0; round < 3; round++) {
#pragma omp atomic
      steps[team]++;
#pragma omp parallel for num_threads(THREADS)
      for (int i = 0; i < 100; i++) cells[i] = value + i;
      value = cells[99];
#pragma omp parallel num_threads(THREADS)
      if (omp_get_thread_num() == omp_get_num_threads() - 1) value += omp_get_thread_num() > 0;
    }
    results[team] = value;
  }
  CHECK(teams > 1 && teams <= TEAMS);
  for (int team = 0; team < teams; team++) CHECK(steps[team] == 3 && results[team] == team + 300);
}

#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define SEVENTY(f) TEN(f, 1) TEN(f, 2) TEN(f, 3) TEN(f, 4) TEN(f, 5) TEN(f, 6) TEN(f, 7)
#define DECLARE(n) int shared##n = n;
#define TRIPLE(n) shared##n *= 3;
#define REPORT(n) seen[n - 10] = shared##n;

static void share_seventy_variables(void) {
  int seen[70] = {0};
#pragma omp target map(tofrom : seen)
  {
    SEVENTY(DECLARE)
    for (int round = 0; round < 2; round++) {
#pragma omp parallel num_threads(THREADS)
      if (omp_get_thread_num() == 1) {
        SEVENTY(TRIPLE)
      }
    }
    SEVENTY(REPORT)
  }
  for (int i = 0; i < 70; i++) CHECK(seen[i] == 9 * (i + 10));
}

static void share_a_large_array(void) {
  long sums[TEAMS] = {0};
#pragma omp target teams distribute num_teams(TEAMS) thread_limit(64) map(tofrom : sums)
  for (int row = 0; row < TEAMS; row++) {
    long large[LARGE];
#pragma omp parallel for num_threads(THREADS)
    for (int i = 0; i < LARGE; i++) large[i] = row + i;
    for (int i = 0; i < LARGE; i++) sums[row] += large[i];
  }
  for (int row = 0; row < TEAMS; row++) CHECK(sums[row] == row * LARGE + LARGE * (LARGE - 1) / 2);
}

/* Reads each frame after the deeper ones have come and gone, so an overlap changes the sum. */
static int sum_of_frames(int depth, int seed) {
  int frame[FRAME];
#pragma omp parallel for num_threads(THREADS)
  for (int i = 0; i < FRAME; i++) frame[i] = depth + seed;
  int sum = depth > 1 ? sum_of_frames(depth - 1, seed) : 0;
  for (int i = 0; i < FRAME; i++) sum += frame[i];
  return sum;
}

static void share_recursive_frames(void) {
  int from_main = 0, from_threads[THREADS] = {0};
#pragma omp target map(tofrom : from_main, from_threads)
  {
    from_main = sum_of_frames(DEPTH, 0);
#pragma omp parallel for num_threads(THREADS)
    for (int i = 0; i < THREADS; i++) from_threads[i] = sum_of_frames(3, i);
  }
  CHECK(from_main == FRAME * DEPTH * (DEPTH + 1) / 2);
  for (int i = 0; i < THREADS; i++) CHECK(from_threads[i] == FRAME * (6 + 3 * i));
}

int main(void) {
  CHECK(on_device());
  alternate_sequential_and_parallel_code();
  share_seventy_variables();
  share_a_large_array();
  share_recursive_frames();
  puts("ok");
}
