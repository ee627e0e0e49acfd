/* Kernels that never hold more than 40 MiB of the heap's 64 go on allocating when the size of their blocks
   changes, and no two blocks overlap. */
#include "check.h"

int main(void) {
  enum { MOST = 40960 };
  static long *blocks[MOST];
  for (size_t size = 1024; size <= 32 << 20; size *= 8) {
    int count = (40 << 20) / size, last = size / sizeof(long) - 9, wrong = 0;
#pragma omp target data map(alloc : blocks)
    {
#pragma omp target teams distribute parallel for reduction(+ : wrong)
      for (int i = 0; i < count; i++) {
        blocks[i] = malloc(size - 64);
        if (blocks[i]) blocks[i][0] = blocks[i][last] = i;
        wrong += !blocks[i];
      }
      CHECK(wrong == 0);
#pragma omp target teams distribute parallel for reduction(+ : wrong)
      for (int i = 0; i < count; i++) {
        wrong += blocks[i][0] != i || blocks[i][last] != i;
        free(blocks[i]);
      }
      CHECK(wrong == 0);
    }
  }
  puts("ok");
}
