/* Particles whose arrays are mapped at each step. With an argument, they stay on the device. */
#include <stdio.h>

enum { N = 1 << 18, STEPS = 100 };
static double place[N], speed[N];

static void step(void) {
#pragma omp target simd map(tofrom : place) map(to : speed)
  for (int i = 0; i < N; i++) place[i] += speed[i];
}

int main(int count, char **arguments) {
  for (int i = 0; i < N; i++) speed[i] = i;
#pragma omp target data if (count > 1) map(tofrom : place) map(to : speed)
  for (int i = 0; i < STEPS; i++) step();
  puts(place[N - 1] == STEPS * (N - 1.0) ? "ok" : "wrong");
}
