// The host changes a global table, and the device keeps its own copy.
#include <stdio.h>

double rate[2] = {1, 1};
#pragma omp declare target(rate)

int main(void) {
  enum { N = 100 };
  double amount[N] = {0};
  for (int pass = 0; pass < 2; pass++) {
#pragma omp target teams distribute parallel for map(tofrom: amount)
    for (int i = 0; i < N; i++)
      amount[i] += rate[i % 2]; // @stale-read rate
    rate[1] /= 2;
#ifdef FIXED
#pragma omp target update to(rate)
#endif
  }
  int bad = amount[0] != 2 || amount[1] != 1.5;
  puts(bad ? "wrong" : "ok");
  return bad;
}
