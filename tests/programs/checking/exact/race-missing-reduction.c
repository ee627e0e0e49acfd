// Every thread adds into one mapped scalar.
#include <stdio.h>

int main(void) {
  enum { N = 4096 };
  static double x[N], y[N];
  for (int i = 0; i < N; i++) x[i] = 1, y[i] = 2;
  double *a = x, *b = y, dot = 0;
#ifdef FIXED
#pragma omp target teams distribute parallel for map(to: a[0:N], b[0:N]) reduction(+: dot)
#else
#pragma omp target teams distribute parallel for map(to: a[0:N], b[0:N]) map(tofrom: dot)
#endif
  for (int i = 0; i < N; i++)
    dot += a[i] * b[i]; // @race dot
  puts(dot != 2 * N ? "wrong" : "ok");
  return dot != 2 * N;
}
