/* Keeps the device busy with short launches for four seconds. */
#include <omp.h>

static void spin(void) {
#pragma omp target
  for (double start = omp_get_wtime(); omp_get_wtime() - start < 0.05;) {}
}

int main(void) {
  for (int i = 0; i < 90; i++) spin();
}
