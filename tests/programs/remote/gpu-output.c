/* A GPU kernel prints, and then another faults. */
#include "check.h"

int main(void) {
  int *nowhere = (int *)16;
  puts("host");
#pragma omp target
  printf("kernel %d\n", 7);
#pragma omp target is_device_ptr(nowhere)
  *nowhere = 1; /* the bad write */
}
