/* omp_target_alloc returns NULL for sizes that no device can supply, including those that wrap
   when rounded up or read as signed, and the device stays usable.
   Basis: OpenMP, omp_target_alloc (NULL if the memory cannot be allocated). */
#include "check.h"

int main(void) {
  size_t sizes[] = {(size_t)1 << 50, PTRDIFF_MAX, (size_t)1 << 63, SIZE_MAX - 4096, SIZE_MAX};
  CHECK(on_device());
  for (int i = 0; i < 5; i++) {
    fprintf(stderr, "asking for %#zx bytes\n", sizes[i]);
    CHECK(omp_target_alloc(sizes[i], 0) == NULL);
    CHECK(omp_target_alloc(sizes[i], omp_get_initial_device()) == NULL);
  }
  void *small = omp_target_alloc(64, 0);
  CHECK(small);
  omp_target_free(small, 0);
  omp_target_free(NULL, 0);
  CHECK(on_device());
  puts("ok");
}
