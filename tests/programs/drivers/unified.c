/* A kernel follows a pointer that no clause maps. */
#pragma omp requires unified_shared_memory
#include "check.h"

int main(void) {
  int *value = calloc(1, sizeof *value), **indirect = &value, is_host = 1;
#pragma omp target map(is_host)
  **indirect = 42, is_host = omp_is_initial_device();
  CHECK(*value == 42 && !is_host);
  puts("ok");
}
