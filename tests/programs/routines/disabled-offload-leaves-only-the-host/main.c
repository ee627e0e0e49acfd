/* With OMP_TARGET_OFFLOAD=disabled there are no devices: constructs and routines use the host. */
#include "check.h"

int main(void) {
  int x = 1, on_host = 0;
  CHECK(omp_get_num_devices() == 0 && omp_get_initial_device() == 0);
#pragma omp target enter data map(to : x)
#pragma omp target map(to : x) map(from : on_host)
  x += 10, on_host = omp_is_initial_device();
#pragma omp target update from(x)
#pragma omp target exit data map(from : x)
  CHECK(on_host && x == 11 && omp_get_mapped_ptr(&x, 0) == &x);

  int *cell = omp_target_alloc(sizeof(int), 0);
  CHECK(cell && omp_target_memcpy(cell, &x, sizeof x, 0, 0, 0, 0) == 0 && *cell == 11);
  omp_target_free(cell, 0);
  puts("ok");
}
