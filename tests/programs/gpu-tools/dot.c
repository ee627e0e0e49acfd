/* One kernel, which reduces within and across teams. */
#include <stdio.h>

enum { COUNT = 10000 };

static double dot(int n, const double *x, const double *y) {
  double sum = 0;
#pragma omp target teams distribute parallel for map(to : x[0 : n], y[0 : n]) reduction(+ : sum)
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  return sum;
}

int main(void) {
  static double x[COUNT], y[COUNT];
  for (int i = 0; i < COUNT; i++) x[i] = i, y[i] = 2;
  double sum = dot(COUNT, x, y);
  if (sum != COUNT * (COUNT - 1.0)) return printf("the sum is %g\n", sum), 1;
  puts("ok");
}
