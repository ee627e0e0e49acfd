// `private` gives each thread a new scalar, which an optimiser takes to have any value that suits it.
#include <stdio.h>

int main(void) {
  enum { N = 64 };
  int scale = 3, out[N];
#ifdef FIXED
#pragma omp target teams distribute parallel for firstprivate(scale) map(from: out)
#else
#pragma omp target teams distribute parallel for private(scale) map(from: out)
#endif
  for (int i = 0; i < N; i++)
    out[i] = scale * i; // @unfilled-read scale
  int bad = out[N - 1] != 3 * (N - 1);
  puts(bad ? "wrong" : "ok");
  return bad;
}
