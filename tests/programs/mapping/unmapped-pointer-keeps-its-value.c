/* A captured pointer that matches no mapping keeps its value, as OpenMP 5.1 requires. */
#include "check.h"

static uintptr_t value_in_kernel(char *pointer) {
  uintptr_t seen = 1;
#pragma omp target map(from : seen)
  seen = (uintptr_t)pointer;
  return seen;
}

int main(void) {
  static char storage[256];
  char *allocated = omp_target_alloc(16, 0);
#pragma omp target enter data map(to : storage[0 : 16])
  CHECK(value_in_kernel(storage) != (uintptr_t)storage);
  CHECK(value_in_kernel(storage + 128) == (uintptr_t)(storage + 128));
  CHECK(value_in_kernel(allocated) == (uintptr_t)allocated);
  CHECK(value_in_kernel(NULL) == 0);
#pragma omp target exit data map(release : storage[0 : 16])
  CHECK(value_in_kernel(storage) == (uintptr_t)storage);
  omp_target_free(allocated, 0);
  puts("ok");
}
