/* In a program that holds no device image there are no devices, and routines and constructs work
   on the host. */
#include "check.h"

int main(void) {
  int x = 1, on_host = 0, *cell = omp_target_alloc(sizeof(int), 0);
  CHECK(omp_get_num_devices() == 0 && omp_get_initial_device() == 0);
  CHECK(cell && omp_target_memcpy(cell, &x, sizeof x, 0, 0, 0, 0) == 0 && *cell == 1);
  omp_target_free(cell, 0);
  CHECK(omp_target_is_present(&x, 0) && omp_get_mapped_ptr(&x, 0) == &x);
#pragma omp target enter data map(to : x)
#pragma omp target map(to : x) map(from : on_host)
  x += 10, on_host = omp_is_initial_device();
#pragma omp target update from(x)
#pragma omp target exit data map(from : x)
  CHECK(on_host && x == 11);
  puts("ok");
}
