/* A team's threads may outnumber the real ones, and still wait for each other in every way. */
#include "check.h"

enum { THREADS = 12, N = 60 };

static void launch(int teams) {
  int wrong = 0;
#pragma omp target teams num_teams(teams) thread_limit(THREADS) reduction(+ : wrong)
  {
    /* Each thread spins for the one after it, in code that calls no runtime. */
    int turn = THREADS - 1;
#pragma omp parallel num_threads(THREADS)
    {
      while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) != omp_get_thread_num()) usleep(10);
      __atomic_fetch_sub(&turn, 1, __ATOMIC_RELEASE);
    }
    wrong += turn != -1;

    /* The first thread is many loops ahead before the last one starts. */
    int runs[N] = {0}, next = 0, copied = 0;
#pragma omp parallel num_threads(THREADS) reduction(+ : wrong, copied)
    {
      for (int round = 0; round < 20; round++) {
#pragma omp for schedule(guided) nowait
        for (int i = 0; i < N; i++) __atomic_fetch_add(&runs[i], 1, __ATOMIC_RELAXED);
#pragma omp single nowait
        __atomic_fetch_add(&runs[0], 1, __ATOMIC_RELAXED);
      }
#pragma omp for ordered schedule(static, 2)
      for (int i = 0; i < N; i++)
        if (i % 3 == 0) {
#pragma omp ordered
          wrong += next != i, next += 3;
        }
      int value = 0;
#pragma omp single copyprivate(value)
      value = 7;
      copied += value;
    }
    wrong += copied != 7 * THREADS || next != N || runs[0] != 40 || runs[N - 1] != 20;
  }
  CHECK(wrong == 0);
}

int main(void) {
  launch(1), launch(3);
#pragma omp parallel num_threads(2)
  launch(1 + 2 * omp_get_thread_num());
  CHECK(on_device());
  puts("ok");
}
