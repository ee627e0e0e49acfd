/* Every thread of the largest grid that a loop gets by default allocates at once, and no two blocks overlap. */
#include "check.h"

enum { COUNT = 3200 * 128 };

int main(void) {
  CHECK(on_device());
  int **blocks = omp_target_alloc(COUNT * sizeof *blocks, omp_get_default_device());
  int intact = 0;
#pragma omp target teams distribute parallel for is_device_ptr(blocks)
  for (int i = 0; i < COUNT; i++)
    if ((blocks[i] = malloc(4 * sizeof(int)))) blocks[i][0] = blocks[i][3] = i;
#pragma omp target teams distribute parallel for is_device_ptr(blocks) reduction(+ : intact)
  for (int i = 0; i < COUNT; i++) {
    intact += blocks[i] && blocks[i][0] == i && blocks[i][3] == i;
    free(blocks[i]);
  }
  CHECK(intact == COUNT);
  puts("ok");
}
