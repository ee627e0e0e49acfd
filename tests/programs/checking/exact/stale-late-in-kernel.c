// The host sets both boundaries and sends only the left. The kernel reaches the right one last.
#include <stdio.h>

int main(void) {
  enum { N = 50000 };
  static double u[N], next[N];
#pragma omp target data map(to: u) map(tofrom: next)
  {
    u[0] = 2;
    u[N - 1] = 4;
#pragma omp target update to(u[0:1])
#ifdef FIXED
#pragma omp target update to(u[N - 1:1])
#endif
#pragma omp target teams distribute parallel for
    for (int i = 1; i < N - 1; i++)
      next[i] = 0.5 * (u[i - 1] + u[i + 1]); // @stale-read u
  }
  int bad = next[1] != 1 || next[N - 2] != 2;
  puts(bad ? "wrong" : "ok");
  return bad;
}
