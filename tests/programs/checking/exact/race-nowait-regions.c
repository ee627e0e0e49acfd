// A producer and its consumer are both `nowait`, with nothing to order them.
#include <stdio.h>

int main(void) {
  enum { N = 2048 };
  static int middle[N], out[N];
#pragma omp target data map(tofrom: middle) map(from: out)
  {
#pragma omp target teams distribute parallel for nowait depend(out: middle)
    for (int i = 0; i < N; i++) middle[i] = i;
#ifdef FIXED
#pragma omp target teams distribute parallel for nowait depend(in: middle)
#else
#pragma omp target teams distribute parallel for nowait
#endif
    for (int i = 0; i < N; i++)
      out[i] = 2 * middle[i]; // @race middle
#pragma omp taskwait
  }
  int bad = 0;
  for (int i = 0; i < N; i++) bad |= out[i] != 2 * i;
  puts(bad ? "wrong" : "ok");
  return bad;
}
