/* Null pointers and impossible shapes make a routine report failure and change nothing. */
#include "check.h"

int main(void) {
  int host = omp_get_initial_device(), x = 1, y = 2, *cell = omp_target_alloc(sizeof(int), 0);
  size_t one = 1, zero = 0;
  CHECK(omp_target_memcpy(cell, &x, sizeof x, 0, 0, 0, host) == 0);

  CHECK(omp_target_memcpy(NULL, &y, sizeof y, 0, 0, 0, host) != 0);
  CHECK(omp_target_memcpy(&y, NULL, sizeof y, 0, 0, host, 0) != 0);
  CHECK(omp_target_memcpy_async(NULL, &y, sizeof y, 0, 0, 0, host, 0, NULL) != 0);
  CHECK(omp_target_memcpy_rect(cell, NULL, sizeof y, 1, &one, &zero, &zero, &one, &one, 0, host));
  CHECK(omp_target_memcpy_rect(cell, &y, sizeof y, 1, NULL, &zero, &zero, &one, &one, 0, host));
  CHECK(omp_target_memcpy_rect(cell, &y, sizeof y, 0, &one, &zero, &zero, &one, &one, 0, host));
  CHECK(omp_target_memcpy_rect(cell, &y, sizeof y, -1, &one, &zero, &zero, &one, &one, 0, host));
  CHECK(omp_target_memcpy_rect(cell, &y, 0, 1, &one, &zero, &zero, &one, &one, 0, host));
  CHECK(omp_target_associate_ptr(&y, &x, sizeof y, 0, host) != 0);
  CHECK(omp_target_disassociate_ptr(&y, host) != 0);
  CHECK(omp_target_associate_ptr(NULL, cell, sizeof y, 0, 0) != 0);
  CHECK(omp_target_associate_ptr(&y, NULL, sizeof y, 0, 0) != 0);
  CHECK(omp_target_disassociate_ptr(NULL, 0) != 0);
#pragma omp taskwait

  CHECK(y == 2 && read_device(cell, 0) == 1 && !omp_target_is_present(&y, 0) && on_device());
  omp_target_free(cell, 0);
  puts("ok");
}
