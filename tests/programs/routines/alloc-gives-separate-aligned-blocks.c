/* omp_target_alloc gives aligned blocks that do not overlap, on every device and on the host, also
   when freed blocks are used again. A size of zero gives null. */
#include "check.h"

enum { BLOCKS = 12 };

int main(void) {
  int host = omp_get_initial_device();
  for (int round = 0; round < 2; round++)
    for (int device = 0; device <= host; device++) {
      int *blocks[BLOCKS], counts[BLOCKS];
      for (int b = 0; b < BLOCKS; b++) {
        int count = counts[b] = b ? 3 * counts[b - 1] + round : 4;
        int *block = blocks[b] = omp_target_alloc(count * sizeof(int), device);
        CHECK(block && (uintptr_t)block % 16 == 0);
#pragma omp target device(device) is_device_ptr(block)
        for (int i = 0; i < count; i++) block[i] = b;
      }
      for (int b = 0; b < BLOCKS; b++) {
        CHECK(read_device(blocks[b], device) == b);
        CHECK(read_device(blocks[b] + counts[b] - 1, device) == b);
        omp_target_free(blocks[b], device);
      }
      CHECK(omp_target_alloc(0, device) == NULL);
    }
  CHECK(on_device());
  puts("ok");
}
