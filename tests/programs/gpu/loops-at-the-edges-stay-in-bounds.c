/* Huge chunks, empty task loops and strict grains run each iteration once, and no other. */
#include "check.h"

enum { COUNT = 100 };
int runs[COUNT], strays;
#pragma omp declare target(runs, strays)

static void note(long i) {
  int *counter = i >= 0 && i < COUNT ? &runs[i] : &strays;
#pragma omp atomic
  ++*counter;
}

static void expect_each(int times) {
#pragma omp target update from(runs, strays)
  CHECK(strays == 0);
  for (int i = 0; i < COUNT; i++) CHECK(runs[i] == times);
}

int main(void) {
  CHECK(on_device());
#pragma omp target parallel for num_threads(128) schedule(static, 1 << 26)
  for (int i = 0; i < COUNT; i++) note(i);
  expect_each(1);

#pragma omp target teams distribute num_teams(4) dist_schedule(static, 1 << 30)
  for (int i = 0; i < COUNT; i++) note(i);
  expect_each(2);

  unsigned none = 0;
  int firsts = 0;
#pragma omp target map(tofrom : firsts)
  {
#pragma omp taskloop grainsize(1)
    for (unsigned i = 0; i < none; i++) note(-1);
    int is_first = 1;
#pragma omp taskloop grainsize(strict : 30) firstprivate(is_first) shared(firsts)
    for (int i = 0; i < COUNT; i++) note(i), firsts += is_first * i, is_first = 0;
  }
  expect_each(3);
  CHECK(firsts == 0 + 30 + 60 + 90);
  puts("ok");
}
