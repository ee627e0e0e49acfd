/* The heat equation on a rod, by explicit finite differences, with one kernel for each time step.
   The result is checked against the exact solution, a sine wave that decays. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 513, STEPS = 200000 };

int main(void) {
  const double dx = 1.0 / (POINTS - 1), ratio = 0.25, dt = ratio * dx * dx;
  double *now = calloc(POINTS, sizeof *now), *next = calloc(POINTS, sizeof *next);
  if (!now || !next) return 1;
  for (int i = 1; i < POINTS - 1; i++) now[i] = sin(M_PI * i * dx);

#pragma omp target enter data map(to : now[0 : POINTS], next[0 : POINTS])
  for (int step = 0; step < STEPS; step++) {
#pragma omp target simd map(to : now[0 : POINTS]) map(from : next[0 : POINTS])
    for (int i = 1; i < POINTS - 1; i++)
      next[i] = now[i] + ratio * (now[i - 1] - 2 * now[i] + now[i + 1]);
    double *swap = now;
    now = next, next = swap;
  }
  /* Had the kernels run on the host, the copy back would undo their work. */
  double *copy = omp_get_mapped_ptr(now, omp_get_default_device());
  int ran_on_a_device = copy && copy != now;
#pragma omp target exit data map(from : now[0 : POINTS]) map(release : next[0 : POINTS])

  double decay = exp(-M_PI * M_PI * STEPS * dt), error = 0;
  for (int i = 0; i < POINTS; i++) error = fmax(error, fabs(now[i] - decay * sin(M_PI * i * dx)));
  int is_right = ran_on_a_device && error < 1e-5;
  printf("%d steps, peak %.6f, largest error %.1e: %s\n", STEPS, now[POINTS / 2], error,
         is_right ? "ok" : "wrong");
  return !is_right;
}
