// A forward difference runs over every point, and the last has no right neighbour.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 1000;
  double *u = malloc(n * sizeof *u), *slope = calloc(n, sizeof *slope);
  for (int i = 0; i < n; i++) u[i] = 3.0 * i;
#ifdef FIXED
  int end = n - 1;
#else
  int end = n;
#endif
#pragma omp target teams distribute parallel for map(to: u[0:n]) map(tofrom: slope[0:n])
  for (int i = 0; i < end; i++)
    slope[i] = u[i + 1] - u[i]; // @out-of-bounds u
  int bad = slope[0] != 3 || slope[n - 2] != 3 || slope[n - 1] != 0;
  free(u);
  free(slope);
  puts(bad ? "wrong" : "ok");
  return bad;
}
