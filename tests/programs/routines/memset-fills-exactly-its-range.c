/* omp_target_memset writes the low byte of its value to exactly its range and returns the pointer,
   on a device and on the host. */
#include "check.h"

int main(void) {
  char text[9] = "abcdefgh";
#pragma omp target data map(tofrom : text) device(2)
  {
    char *copy = omp_get_mapped_ptr(text, 2);
    CHECK(omp_target_memset(copy + 1, 0x100 + '-', 3, 2) == copy + 1);
    CHECK(omp_target_memset(copy + 6, '!', 0, 2) == copy + 6);
    CHECK(strcmp(text, "abcdefgh") == 0);
  }
  CHECK(strcmp(text, "a---efgh") == 0);
  CHECK(omp_target_memset(text + 5, '+', 2, omp_get_initial_device()) == text + 5);
  CHECK(strcmp(text, "a---e++h") == 0);
  puts("ok");
}
