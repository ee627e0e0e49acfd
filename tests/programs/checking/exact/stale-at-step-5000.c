// A pulse is switched on for step 5,000 alone, and the device is never told.
#include <stdio.h>

int main(void) {
  enum { CELLS = 32768, PROBES = 16, SPACING = CELLS / PROBES };
  static double source[CELLS], dose[PROBES];
#pragma omp target data map(to: source) map(tofrom: dose)
  for (int step = 1; step <= 5200; step++) {
    if (step == 5000 || step == 5001) {
      source[0] = step == 5000 ? 7 : 0;
#ifdef FIXED
#pragma omp target update to(source[0:1])
#endif
    }
#pragma omp target
    for (int p = 0; p < PROBES; p++)
      dose[p] += source[p * SPACING]; // @stale-read source
  }
  int bad = dose[0] != 7;
  puts(bad ? "wrong" : "ok");
  return bad;
}
