// A producer and its consumer each map the array for themselves, and nothing orders them.
#include <stdio.h>

int main(void) {
  enum { N = 256 };
  static int middle[N], out[N];
#pragma omp target teams distribute parallel for nowait map(from: middle) depend(out: middle)
  for (int i = 0; i < N; i++) middle[i] = i;
#ifdef FIXED
#pragma omp target teams distribute parallel for nowait map(to: middle) map(from: out) depend(in: middle)
#else
#pragma omp target teams distribute parallel for nowait map(to: middle) map(from: out)
#endif
  for (int i = 0; i < N; i++)
    out[i] = 2 * middle[i]; // @race middle
#pragma omp taskwait
  int bad = out[N - 1] != 2 * (N - 1);
  puts(bad ? "wrong" : "ok");
  return bad;
}
