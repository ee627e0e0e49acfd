/* A one-line loop, with a diagnostic that never fires if DIAGNOSE says so. */
#include <assert.h>
#include <stdio.h>

void bump(float *y, int n) {
#pragma omp target teams distribute parallel for map(tofrom : y[0 : n])
  for (int i = 0; i < n; i++) {
#if DIAGNOSE == 1
    assert(y[i] >= 0);
#elif DIAGNOSE == 2
    if (y[i] < 0) printf("%d is %f\n", i, y[i]);
#endif
    y[i] += 1;
  }
}

int main(void) { return 0; }
