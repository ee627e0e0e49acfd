/* One kernel, with nothing in it that needs a runtime. */
#include <stdio.h>

enum { COUNT = 1000 };

__attribute__((noinline)) static void saxpy(int n, float a, const float *x, float *y) {
#pragma omp target teams distribute parallel for map(to : x[0 : n]) map(tofrom : y[0 : n])
  for (int i = 0; i < n; i++) y[i] += a * x[i];
}

int main(void) {
  float x[COUNT], y[COUNT];
  for (int i = 0; i < COUNT; i++) x[i] = y[i] = i;
  saxpy(COUNT, 2, x, y);
  for (int i = 0; i < COUNT; i++)
    if (y[i] != 3 * i) return 1;
  puts("ok");
}
