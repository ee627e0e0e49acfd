// Under every schedule a loop runs each iteration once and sets lastprivate from the final one, for
// each type of counter, upwards and downwards, with many iterations, few or none.
#include "check.h"

#include <initializer_list>

constexpr int THREADS = 37, MOST = 301, STEP = 3, SCHEDULES = 8;

#define PRAGMA(text) _Pragma(#text)
#define LOOP(row, header, ...)                            \
  PRAGMA(omp for schedule(__VA_ARGS__) lastprivate(last)) \
  for (header) {                                          \
    PRAGMA(omp atomic)                                    \
    runs[row][(i - low) / STEP]++;                        \
    last = i;                                             \
  }                                                       \
  PRAGMA(omp single)                                      \
  lasts[row] = last, last = 0;
// The dynamic loops are monotonic because libomp, which a CPU device uses, loses lastprivate values
// when its threads steal chunks.
#define EVERY_SCHEDULE(header)            \
  LOOP(0, header, static)                 \
  LOOP(1, header, static, 5)              \
  LOOP(2, header, monotonic : dynamic)    \
  LOOP(3, header, monotonic : dynamic, 7) \
  LOOP(4, header, guided)                 \
  LOOP(5, header, guided, 4)              \
  LOOP(6, header, runtime)                \
  LOOP(7, header, auto)

template <typename Counter> static void count_from(Counter low, int count, bool upwards) {
  int runs[SCHEDULES][MOST] = {}, threads = 0;
  Counter high = low + Counter(count - 1) * STEP, last = 0, lasts[SCHEDULES] = {};
#pragma omp target parallel num_threads(THREADS) map(tofrom : runs, threads, last, lasts)
  {
    if (omp_get_thread_num() == 0) threads = omp_get_num_threads();
    if (upwards) {
      EVERY_SCHEDULE(Counter i = low; i <= high; i += STEP)
    } else {
      EVERY_SCHEDULE(Counter i = high; i >= low; i -= STEP)
    }
  }
  CHECK(threads > 1);
  for (int row = 0; row < SCHEDULES; row++) {
    for (int i = 0; i < MOST; i++) CHECK(runs[row][i] == (i < count));
    if (count) CHECK(lasts[row] == (upwards ? high : low));
  }
}

int main() {
  CHECK(on_device());
  for (int count : {MOST, 5, 1, 0})
    for (bool upwards : {true, false}) {
      count_from<int>(-400, count, upwards);
      count_from<unsigned>((1u << 31) - 400, count, upwards);
      count_from<long>(-(1l << 40), count, upwards);
      count_from<unsigned long>((1ul << 63) - 400, count, upwards);
    }
  puts("ok");
}
