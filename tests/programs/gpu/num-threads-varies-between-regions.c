/* Each parallel region has at most the threads that it asks for, whatever the one before it had,
   and a barrier in it waits for just those threads. */
#include "check.h"

enum { REGIONS = 7, MOST = 70 };
struct Region {
  int runs[MOST], arrived[MOST], threads, arrivals;
};

static void take_part(struct Region *region) {
  int me = omp_get_thread_num();
#pragma omp atomic
  region->runs[me]++;
#pragma omp atomic
  region->arrivals++;
#pragma omp barrier
  region->arrived[me] = region->arrivals;
  if (me == 0) region->threads = omp_get_num_threads();
}

static void check_region(const struct Region *region, int asked) {
  int threads = region->threads;
  CHECK(asked == 1 ? threads == 1 : threads > 1 && threads <= asked);
  for (int i = 0; i < MOST; i++) CHECK(region->runs[i] == (i < threads));
  for (int i = 0; i < threads; i++) CHECK(region->arrived[i] == threads);
}

int main(void) {
  int asked[REGIONS] = {3, 70, 1, 33, 3, 64, 2};
  CHECK(on_device());

  struct Region in_turn[REGIONS] = {0};
#pragma omp target map(to : asked) map(tofrom : in_turn)
  for (int i = 0; i < REGIONS; i++) {
#pragma omp parallel num_threads(asked[i])
    take_part(&in_turn[i]);
  }
  for (int i = 0; i < REGIONS; i++) check_region(&in_turn[i], asked[i]);

  for (int i = 0; i < REGIONS; i++) {
    struct Region alone = {0};
    int threads = asked[i];
#pragma omp target parallel num_threads(threads) map(tofrom : alone)
    take_part(&alone);
    check_region(&alone, threads);
  }

  struct Region conditional[4] = {0};
  int never = 0;
#pragma omp target map(tofrom : conditional)
  {
#pragma omp parallel if (0) num_threads(33)
    take_part(&conditional[0]);
#pragma omp parallel if (!never) num_threads(33)
    take_part(&conditional[1]);
#pragma omp parallel if (never) num_threads(33)
    take_part(&conditional[2]);
  }
#pragma omp target parallel if (parallel : never) num_threads(33) map(tofrom : conditional)
  take_part(&conditional[3]);
  for (int i = 0; i < 4; i++) check_region(&conditional[i], i == 1 ? 33 : 1);
  puts("ok");
}
