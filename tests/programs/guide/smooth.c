/* Smooths a signal, and adds up how much each step changed it. docs/guide.md mends its two mistakes. */
#include <stdio.h>

enum { N = 1 << 14, STEPS = 100 };
static double old[N], new[N];

static double step(void) {
  double change = 0;
#pragma omp target teams distribute parallel for map(tofrom : old, new, change)
  for (int i = 1; i < N - 1; i++) {
    new[i] = (old[i - 1] + old[i] + old[i + 1]) / 3;
    change += (new[i] - old[i]) * (new[i] - old[i]);
  }
#pragma omp target teams distribute parallel for map(tofrom : old, new)
  for (int i = 1; i < N - 1; i++) old[i] = new[i];
  return change;
}

int main(void) {
  double change = 0;
  for (int i = 0; i < N; i++) old[i] = i % 64;
  for (int i = 0; i < STEPS; i++) change += step();
  printf("change %.0f, middle %.3f\n", change, old[N / 2]);
}
