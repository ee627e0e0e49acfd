/* Worksharing constructs that follow each other, with no barrier between them or around an inner
   region's own loop, do not take each other's work. */
#include "check.h"

enum { THREADS = 70, LOOPS = 20, COUNT = 150 };
static int runs[LOOPS][COUNT];

static void bump(int *counter) {
#pragma omp atomic
  ++*counter;
}

static void check_and_clear(void) {
  for (int loop = 0; loop < LOOPS; loop++)
    for (int i = 0; i < COUNT; i++) CHECK(runs[loop][i] == 1);
  memset(runs, 0, sizeof runs);
}

static void loops(void) {
#pragma omp target parallel num_threads(THREADS)
  for (int loop = 0; loop < LOOPS; loop += 2) {
#pragma omp for schedule(dynamic, 2) nowait
    for (int i = 0; i < COUNT; i++) bump(&runs[loop][i]);
#pragma omp for schedule(guided) nowait
    for (long i = 0; i < COUNT; i++) bump(&runs[loop + 1][i]);
  }
  check_and_clear();

#pragma omp target
  for (int loop = 0; loop < LOOPS; loop++) {
#pragma omp parallel for schedule(dynamic) num_threads(1 + 3 * loop)
    for (int i = 0; i < COUNT; i++) bump(&runs[loop][i]);
  }
  check_and_clear();

#pragma omp target parallel for schedule(dynamic) num_threads(7)
  for (int loop = 0; loop < LOOPS; loop++) {
#pragma omp parallel for schedule(dynamic, 4) num_threads(2)
    for (int i = 0; i < COUNT; i++) bump(&runs[loop][i]);
  }
  check_and_clear();

  int last = 0;
#pragma omp target parallel for collapse(2) schedule(monotonic : dynamic, 11) \
    num_threads(THREADS) lastprivate(last) map(tofrom : last)
  for (int loop = 0; loop < LOOPS; loop++)
    for (int i = COUNT - 1; i >= 0; i--) bump(&runs[loop][i]), last = 1000 * loop + i;
  check_and_clear();
  CHECK(last == 1000 * (LOOPS - 1));
}

static void sections(int threads) {
  int ran[5] = {0}, last = 0, sum = 0;
#pragma omp target parallel num_threads(threads) map(tofrom : ran, last, sum)
  {
#pragma omp sections nowait
    {
      bump(&ran[0]);
#pragma omp section
      bump(&ran[1]);
    }
#pragma omp sections lastprivate(last) reduction(+ : sum)
    {
      bump(&ran[2]), last = 2, sum += 1;
#pragma omp section
      bump(&ran[3]), last = 3, sum += 10;
#pragma omp section
      bump(&ran[4]), last = 4, sum += 100;
    }
  }
  for (int i = 0; i < 5; i++) CHECK(ran[i] == 1);
  CHECK(last == 4 && sum == 111);
}

int main(void) {
  CHECK(on_device());
  loops();
  sections(1);
  sections(2);
  sections(THREADS);
  puts("ok");
}
