/* is_device_ptr and has_device_addr pass an address as it is, with no translation and no copy. */
#include "check.h"

int main(void) {
  int *cells = omp_target_alloc(4 * sizeof(int), 2), mark = 1;
  uintptr_t seen = 0;
  CHECK(cells);
#pragma omp target device(2) is_device_ptr(cells) map(from : seen) map(to : mark)
  cells[1] = ++mark, seen = (uintptr_t)cells;
  CHECK(seen == (uintptr_t)cells && mark == 1 && read_device(&cells[1], 2) == 2);
#pragma omp target device(2) has_device_addr(cells[0 : 4]) map(from : seen)
  cells[3] = cells[1] * 21, seen = (uintptr_t)&cells[0];
  CHECK(seen == (uintptr_t)cells && read_device(&cells[3], 2) == 42);
  omp_target_free(cells, 2);
  puts("ok");
}
