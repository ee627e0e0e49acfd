/* A reduction within a team counts every thread once, for values of any size, whether or not the
   threads fill their warps. */
#include "check.h"

enum { COUNT = 1000, SUM = COUNT * (COUNT - 1) / 2 };

typedef struct {
  double weight;
  int count;
  char marks;
} Tally;
#pragma omp declare reduction(merge:Tally : omp_out.weight += omp_in.weight, \
    omp_out.count += omp_in.count, omp_out.marks |= omp_in.marks) initializer(omp_priv = {0, 0, 0})

static void several_at_once(int threads) {
  int sum = 7, least = COUNT, digits[10] = {0};
  char bits = 0;
  short most = -1;
  long product = 3;
  double halves = 0.5;
  Tally tally = {1, 1, 64};
#pragma omp target parallel for num_threads(threads) reduction(+ : sum, halves, digits) \
    reduction(min : least) reduction(max : most) reduction(| : bits) reduction(* : product) \
    reduction(merge : tally)
  for (int i = 0; i < COUNT; i++) {
    int shuffled = (i + 400) % COUNT + 5;
    sum += i, halves += i / 2.0, digits[i % 10]++, bits |= 1 << i / 150;
    if (shuffled < least) least = shuffled;
    if (shuffled > most) most = shuffled;
    if (i % 25 == 0) product *= 2;
    tally.weight += i, tally.count++, tally.marks |= 1 << i / 200;
  }
  CHECK(sum == SUM + 7 && halves == (SUM + 1) / 2.0 && bits == 127 && product == 3l << 40);
  CHECK(least == 5 && most == COUNT + 4);
  CHECK(tally.weight == SUM + 1 && tally.count == COUNT + 1 && tally.marks == 95);
  for (int digit = 0; digit < 10; digit++) CHECK(digits[digit] == COUNT / 10);
}

static void loops_inside_a_region(int threads) {
  int sum = 0, stale = 0;
#pragma omp target parallel num_threads(threads) map(tofrom : sum) reduction(+ : stale)
  for (int round = 1; round <= 3; round++) {
#pragma omp for reduction(+ : sum)
    for (int i = 0; i < COUNT; i++) sum += i;
    stale += sum != round * SUM;
#pragma omp barrier
  }
  CHECK(sum == 3 * SUM && stale == 0);
}

static void regions_after_sequential_code(int threads) {
  int granted = 0, numbers = 0;
  double sum = 0;
#pragma omp target map(tofrom : granted, numbers, sum)
  {
    int local = 0;
#pragma omp parallel num_threads(threads) reduction(+ : local)
    {
      local += omp_get_thread_num() + 1;
      if (omp_get_thread_num() == 0) granted = omp_get_num_threads();
    }
    numbers = local;
#pragma omp parallel for num_threads(threads) schedule(dynamic, 9) reduction(+ : sum)
    for (int i = 0; i < COUNT; i++) sum += i;
  }
  CHECK((granted > 1) == (threads > 1) && numbers == granted * (granted + 1) / 2 && sum == SUM);
}

int main(void) {
  const int counts[] = {1, 2, 3, 31, 32, 33, 64, 70, 97, 128};
  CHECK(on_device());
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
    several_at_once(counts[i]);
    loops_inside_a_region(counts[i]);
    regions_after_sequential_code(counts[i]);
  }
  puts("ok");
}
