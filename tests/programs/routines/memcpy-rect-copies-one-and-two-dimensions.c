/* omp_target_memcpy_rect copies just its block, to and from the device copy of mapped data. */
#include "check.h"

#define DIMS(...) ((size_t[]){__VA_ARGS__})

int main(void) {
  int host = omp_get_initial_device();
  int grid[3][4] = {{0}}, patch[2][3] = {{1, 2, 3}, {4, 5, 6}}, line[4] = {0};
#pragma omp target data map(tofrom : grid) device(1)
  {
    void *copy = omp_get_mapped_ptr(grid, 1);
    CHECK(omp_target_memcpy_rect(copy, patch, sizeof(int), 2, DIMS(2, 2), DIMS(1, 2), DIMS(0, 1),
                                 DIMS(3, 4), DIMS(2, 3), 1, host) == 0);
    CHECK(omp_target_memcpy_rect(line, copy, sizeof(int), 1, DIMS(2), DIMS(1), DIMS(10), DIMS(4),
                                 DIMS(12), host, 1) == 0);
    CHECK(grid[1][2] == 0);
  }
  CHECK(memcmp(grid, (int[3][4]){{0}, {0, 0, 2, 3}, {0, 0, 5, 6}}, sizeof grid) == 0);
  CHECK(memcmp(line, (int[]){0, 5, 6, 0}, sizeof line) == 0);
  puts("ok");
}
