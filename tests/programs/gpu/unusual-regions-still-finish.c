/* A region inside a task loop is nested, a wait on flush ends, a thread may have a large stack, and
   copyprivate works for variables on a stack. */
#include "check.h"

static void region_in_a_task_loop(void) {
  int levels = 0;
#pragma omp target parallel num_threads(8) map(tofrom : levels)
#pragma omp single
#pragma omp taskloop shared(levels)
  for (int i = 0; i < 4; i++)
#pragma omp parallel num_threads(1)
    levels += omp_get_level();
  CHECK(levels == 4 * 2);
}

int flag;
#pragma omp declare target(flag)

static void wait_on_flush(void) {
  int threads = 0;
#pragma omp target parallel num_threads(128) map(tofrom : threads)
  if (omp_get_thread_num() == omp_get_num_threads() - 1) {
    flag = 1;
  } else if (omp_get_thread_num() == 0) {
    while (!flag) {
#pragma omp flush
    }
    threads = omp_get_num_threads();
  }
  CHECK(threads > 1 && flag == 0);
}

static void broadcast_from_a_large_stack(int last) {
  enum { THREADS = 40, LENGTH = 10000 };
  double seen[THREADS] = {0};
  int threads = 0;
#pragma omp target parallel num_threads(THREADS) map(tofrom : seen, threads)
  {
    double large[LENGTH];
    int number = -1;
#pragma omp single copyprivate(large, number)
    large[last] = 0.5, number = threads = omp_get_num_threads();
    seen[omp_get_thread_num()] = large[last] + number;
  }
  CHECK(threads > 1);
  for (int i = 0; i < threads; i++) CHECK(seen[i] == threads + 0.5);
}

int main(int count, char **words) {
  CHECK(on_device());
  region_in_a_task_loop();
  wait_on_flush();
  broadcast_from_a_large_stack(10000 - count);
  puts("ok");
}
