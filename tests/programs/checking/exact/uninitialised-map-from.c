// The result is accumulated into, so the host's zeros had to be sent too.
#include <stdio.h>

int main(void) {
  enum { N = 48 };
  static float matrix[N][N], x[N], y[N];
  for (int i = 0; i < N; i++) x[i] = 1, matrix[i][i] = 2;
#ifdef FIXED
#pragma omp target teams distribute parallel for map(to: matrix, x) map(tofrom: y)
#else
#pragma omp target teams distribute parallel for map(to: matrix, x) map(from: y)
#endif
  for (int i = 0; i < N; i++) {
    float dot = 0;
    for (int j = 0; j < N; j++) dot += matrix[i][j] * x[j];
    y[i] += dot; // @unfilled-read y
  }
  int bad = 0;
  for (int i = 0; i < N; i++) bad |= y[i] != 2;
  puts(bad ? "wrong" : "ok");
  return bad;
}
