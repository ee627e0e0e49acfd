/* A destructor function of the program runs after the compiler's exit handler has unregistered
   the image. It can still launch a kernel, fetch results and free device memory.
   Basis: OpenMP does not confine target constructs to main; a user expects clean-up to work. */
#include "check.h"

static int sums[2] = {1, 2};
static void *buffer;

__attribute__((destructor)) static void clean_up(void) {
#pragma omp target map(present, alloc : sums)
  sums[1] += sums[0];
  CHECK(sums[0] == 1 && sums[1] == 2);
#pragma omp target exit data map(from : sums)
  CHECK(sums[0] == 11 && sums[1] == 13);
  omp_target_free(buffer, 0);
  puts("ok");
}

int main(void) {
  CHECK((buffer = omp_target_alloc(256, 0)));
#pragma omp target enter data map(to : sums)
#pragma omp target map(present, alloc : sums)
  sums[0] += 10;
  CHECK(sums[0] == 1);
  fprintf(stderr, "leaving main\n");
}
