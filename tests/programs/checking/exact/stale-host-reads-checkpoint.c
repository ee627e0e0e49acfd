// The host sums a field halfway through, without fetching it. The final copy is fine.
#include <stdio.h>

int main(void) {
  enum { N = 1000 };
  static float field[N];
  float halfway = 0;
#pragma omp target data map(tofrom: field)
  for (int step = 1; step <= 10; step++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) field[i] += 1;
    if (step == 5) {
#ifdef FIXED
#pragma omp target update from(field)
#endif
      for (int i = 0; i < N; i++)
        halfway += field[i]; // @stale-host-read field
    }
  }
  int bad = halfway != 5 * N || field[0] != 10;
  puts(bad ? "wrong" : "ok");
  return bad;
}
