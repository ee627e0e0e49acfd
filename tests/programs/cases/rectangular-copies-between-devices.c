/* A 3-D block goes from the host to one device, on to a second, through a kernel and back, with
   different shapes and offsets at each step; nothing around it changes.
   Basis: OpenMP, omp_target_memcpy_rect. */
#include "check.h"

#define DIMS(...) ((size_t[]){__VA_ARGS__})
static int source[5][6][7], result[4][5][9];

int main(void) {
  CHECK(on_device());
  int host = omp_get_initial_device();
  CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, host) >= 3);
  for (int i = 0; i < 5 * 6 * 7; i++) source[i / 42][i / 7 % 6][i % 7] = i;
  memset(result, -1, sizeof result);
  int *roomy = omp_target_alloc(8 * 8 * 8 * sizeof(int), 0);
  int *tight = omp_target_alloc(2 * 3 * 4 * sizeof(int), 1);
  size_t *block = DIMS(2, 3, 4), *origin = DIMS(0, 0, 0);
  CHECK(omp_target_memcpy_rect(roomy, source, sizeof(int), 3, block, DIMS(6, 5, 4), DIMS(1, 2, 3),
                               DIMS(8, 8, 8), DIMS(5, 6, 7), 0, host) == 0);
  CHECK(omp_target_memcpy_rect(tight, roomy, sizeof(int), 3, block, origin, DIMS(6, 5, 4), block,
                               DIMS(8, 8, 8), 1, 0) == 0);
#pragma omp target device(1) is_device_ptr(tight)
  for (int i = 0; i < 2 * 3 * 4; i++) tight[i] += 1000;
  CHECK(omp_target_memcpy_rect(result, tight, sizeof(int), 3, block, DIMS(2, 1, 5), origin,
                               DIMS(4, 5, 9), block, host, 1) == 0);
  for (int x = 0; x < 4; x++)
    for (int y = 0; y < 5; y++)
      for (int z = 0; z < 9; z++) {
        int inside = x >= 2 && y >= 1 && y < 4 && z >= 5;
        CHECK(result[x][y][z] == (inside ? source[x - 1][y + 1][z - 2] + 1000 : -1));
      }
  omp_target_free(roomy, 0);
  omp_target_free(tight, 1);
  puts("ok");
}
