/* Does one thing for each bit of LIBOMPTARGET_INFO, and prints the result. */
#include <errno.h>

#include "check.h"

int main(void) {
  int grid[4] = {1, 2, 3, 4}, absent[2] = {0}, scale = 3;
  CHECK(omp_get_num_devices() > 0);
#pragma omp target data map(tofrom : grid)
  {
    grid[3] = -1;
#pragma omp target map(grid) firstprivate(scale)
    grid[3] *= scale;
    errno = EDOM;
#pragma omp target update from(absent)
    CHECK(errno == EDOM);
  }
  printf("%d ok\n", grid[3]);
}
