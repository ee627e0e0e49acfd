/* omp_target_memcpy honours both offsets and the length, between any two of the devices and the
   host, and within each of them. */
#include "check.h"

int main(void) {
  int host = omp_get_initial_device();
  CHECK(host == 4 && on_device());
  for (int from = 0; from <= host; from++)
    for (int to = 0; to <= host; to++) {
      char *source = omp_target_alloc(10, from), *target = omp_target_alloc(10, to), result[10];
      CHECK(omp_target_memcpy(source, "abcdefghi", 10, 0, 0, from, host) == 0);
      CHECK(omp_target_memcpy(target, ".........", 10, 0, 0, to, host) == 0);
      CHECK(omp_target_memcpy(target, source, 3, 5, 2, to, from) == 0);
#pragma omp target device(to) is_device_ptr(target)
      target[6] += 'A' - 'a';
      CHECK(omp_target_memcpy(result, target, 10, 0, 0, host, to) == 0);
      CHECK(strcmp(result, ".....cDe.") == 0);
      omp_target_free(source, from), omp_target_free(target, to);
    }
  puts("ok");
}
