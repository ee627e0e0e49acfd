/* Under unified_shared_memory, host storage is accessible from every device that exists. */
#pragma omp requires unified_shared_memory
#include "check.h"

int main(void) {
  int data[4] = {0}, *p = data;
  for (int device = 0; device < 4; device++) {
    CHECK(omp_target_is_accessible(data, sizeof data, device));
#pragma omp target device(device)
    p[device] = !omp_is_initial_device();
    CHECK(data[device] == 1);
  }
  CHECK(!omp_target_is_accessible(data, sizeof data, 99));
  puts("ok");
}
