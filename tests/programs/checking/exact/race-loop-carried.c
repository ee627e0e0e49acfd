// A smoothing step is done in place, so one iteration reads what its neighbour writes.
#include <stdio.h>

int main(void) {
  enum { N = 2048 };
  static double u[N], old[N];
  for (int i = 0; i < N; i++) u[i] = old[i] = i % 2;
#pragma omp target teams distribute parallel for map(tofrom: u) map(to: old)
  for (int i = 1; i < N - 1; i++) {
#ifdef FIXED
    u[i] = 0.5 * (old[i - 1] + old[i + 1]);
#else
    u[i] = 0.5 * (u[i - 1] + u[i + 1]); // @race u
#endif
  }
  int bad = 0;
  for (int i = 1; i < N - 1; i++) bad |= u[i] != (i + 1) % 2;
  puts(bad ? "wrong" : "ok");
  return bad;
}
