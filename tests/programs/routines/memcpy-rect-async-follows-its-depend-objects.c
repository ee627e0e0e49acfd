/* omp_target_memcpy_rect_async runs after the task that its depend object names, and before the
   next. Null pointers ask for the number of dimensions, as in the blocking form. */
#include "check.h"

int main(void) {
  int host = omp_get_initial_device(), gate = 0, *open = &gate;
  int grid[3][4] = {{0}}, patch[2][2] = {{0}};
  size_t block[] = {2, 2}, origin[] = {0, 0}, corner[] = {1, 2}, shape[] = {3, 4};
  CHECK(omp_target_memcpy_rect_async(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, host, 0, 0) >= 3);
  omp_depend_t order;
#pragma omp depobj(order) depend(inout : patch)
#pragma omp target enter data map(to : grid)
#pragma omp parallel num_threads(2)
#pragma omp single
  {
    /* Holds back the data until the call has returned. */
#pragma omp task depend(out : patch)
    {
      while (!__atomic_load_n(open, __ATOMIC_ACQUIRE)) {}
      for (int i = 0; i < 4; i++) patch[i / 2][i % 2] = i + 1;
    }
    CHECK(omp_target_memcpy_rect_async(omp_get_mapped_ptr(grid, 0), patch, sizeof(int), 2, block,
                                       corner, origin, shape, block, 0, host, 1, &order) == 0);
#pragma omp target nowait depend(inout : patch)
    grid[0][0] = grid[1][2] + grid[2][3];
    __atomic_store_n(open, 1, __ATOMIC_RELEASE);
#pragma omp taskwait
  }
  CHECK(grid[1][2] == 0);
#pragma omp target exit data map(from : grid)
  CHECK(memcmp(grid, (int[3][4]){{5}, {0, 0, 1, 2}, {0, 0, 3, 4}}, sizeof grid) == 0);
#pragma omp depobj(order) destroy
  puts("ok");
}
