/* Makes the mapping mistake that argv[1] names. The tests find each line by its comment. */
#include "check.h"

static double pressure[64]; /* declared */
static struct cell {
  double f[4]; /* member declared */
} cells[4];

int main(int argc, char **argv) {
  CHECK(argc == 2);
  printf("buffered");
  if (!strcmp(argv[1], "absent")) {
#pragma omp target update to(present : pressure) /* absent */
  } else if (!strcmp(argv[1], "member")) {
#pragma omp target update to(present : cells[argc / 2].f)
  } else if (!strcmp(argv[1], "overlap")) {
#pragma omp target enter data map(to : pressure[0 : 16])
#pragma omp target enter data map(to : pressure[8 : 32]) /* overlap */
  } else {
    double *grid = (double *)(1L << 50); /* never read: the map type is alloc */
#pragma omp target map(alloc : grid[0 : 1L << 47]) /* huge */
    grid[0] = 1;
  }
}
