/* A routine that is given a device that does not exist reports failure and changes nothing. */
#include "check.h"

int main(void) {
  int host = omp_get_initial_device(), missing[] = {host + 1, 7341, INT32_MAX, -7, INT32_MIN};
  int x = 1, y = 2;
  size_t one = 1, zero = 0;
  for (int i = 0; i < 5; i++) {
    int bad = missing[i];
    CHECK(omp_target_alloc(8, bad) == NULL);
    CHECK(omp_target_memcpy(&x, &y, sizeof x, 0, 0, bad, host) != 0);
    CHECK(omp_target_memcpy(&x, &y, sizeof x, 0, 0, host, bad) != 0);
    CHECK(omp_target_memcpy_rect(&x, &y, sizeof x, 1, &one, &zero, &zero, &one, &one, bad, 0) != 0);
    CHECK(!omp_target_is_present(&x, bad) && !omp_get_mapped_ptr(&x, bad));
    CHECK(!omp_target_is_accessible(&x, sizeof x, bad));
    CHECK(omp_target_associate_ptr(&x, &y, sizeof x, 0, bad) != 0);
    CHECK(omp_target_disassociate_ptr(&x, bad) != 0);
  }
  CHECK(x == 1 && on_device());
  puts("ok");
}
