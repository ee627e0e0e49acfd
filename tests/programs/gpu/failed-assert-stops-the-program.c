/* An assert that fails in any thread of a kernel stops the program with its text, file and line,
   even while other threads wait at a barrier. One that holds does nothing. */
#include "check.h"

#include <assert.h>

enum { NOWHERE, IN_MAIN_THREAD, IN_ONE_WORKER, IN_EVERY_THREAD };

enum { ASSERT_LINE = __LINE__ + 1 };
static void pass(long place, long failing_place) { assert(place != failing_place); }

static void run_kernels(long failing_place) {
  CHECK(on_device());
  fputs("started\n", stderr);
#pragma omp target
  {
    pass(IN_MAIN_THREAD, failing_place);
#pragma omp parallel num_threads(40)
    {
      if (omp_get_thread_num() == 1) pass(IN_ONE_WORKER, failing_place);
#pragma omp barrier
    }
  }
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(8)
  for (int i = 0; i < 16; i++) pass(IN_EVERY_THREAD, failing_place);
  fputs("survived\n", stderr);
}

/* A GPU cannot be used in the child of a fork, so the child starts the program again. */
static void afresh(long choice) { execl("/proc/self/exe", "main", (char[]){'0' + choice, 0}, NULL); }

int main(int count, char **words) {
  if (count > 1) return run_kernels(atol(words[1])), 0;
  char location[64];
  snprintf(location, sizeof location, "failed-assert-stops-the-program.c:%d", ASSERT_LINE);
  CHECK(in_child(afresh, NOWHERE) == 0 && strstr(said, "survived"));
  for (long place = IN_MAIN_THREAD; place <= IN_EVERY_THREAD; place++) {
    CHECK(stopped_cleanly(in_child(afresh, place)));
    CHECK(strstr(said, "started") && !strstr(said, "survived"));
    CHECK(strstr(said, "place != failing_place") && strstr(said, location));
  }
  puts("ok");
}
