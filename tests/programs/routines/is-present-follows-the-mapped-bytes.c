/* omp_target_is_present is true for exactly the mapped bytes, on their device, while they last. */
#include "check.h"

int main(void) {
  static char bytes[16];
#pragma omp target data map(alloc : bytes[3 : 5]) device(1)
  for (int device = 0; device < 4; device++)
    for (int i = 0; i < 16; i++)
      CHECK(!!omp_target_is_present(&bytes[i], device) == (device == 1 && i >= 3 && i < 8));
  CHECK(!omp_target_is_present(&bytes[3], 1) && !omp_target_is_present(NULL, 1));
  CHECK(omp_target_is_present(bytes, omp_get_initial_device()));
  puts("ok");
}
