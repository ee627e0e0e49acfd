/* Without unified_shared_memory, host storage is accessible from the host and from no device. */
#include "check.h"

int main(void) {
  int data[4] = {0};
  CHECK(on_device());
  CHECK(omp_target_is_accessible(data, sizeof data, omp_get_initial_device()));
  for (int device = 0; device < 4; device++)
    CHECK(!omp_target_is_accessible(data, sizeof data, device));
  puts("ok");
}
