/* The serial part of a kernel allocates once, however the optimiser rearranges the kernel. */
#include <omp.h>

#include "check.h"

#define FILL_AND_ADD(allocation, release)                  \
  {                                                        \
    long total = 0;                                        \
    _Pragma("omp target map(total)") {                     \
      int *numbers = allocation;                           \
      _Pragma("omp parallel for")                          \
      for (int i = 0; i < 1000; i++) numbers[i] = i;       \
      for (int i = 0; i < 1000; i++) total += numbers[i];  \
      release;                                             \
    }                                                      \
    CHECK(total == 499500);                                \
  }

int main(void) {
  FILL_AND_ADD(malloc(4000), free(numbers))
  FILL_AND_ADD(calloc(1000, 4), free(numbers))
  FILL_AND_ADD(omp_alloc(4000, omp_default_mem_alloc), omp_free(numbers, omp_default_mem_alloc))
  puts("ok");
}
