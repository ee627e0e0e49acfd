/* use_device_ptr translates a pointer for the length of its region, which still unmaps its data.
   A pointer to nothing that is mapped keeps its value. */
#include "check.h"

int main(void) {
  static int storage[64] = {1, 2, 3, 4};
  int *p = storage, *absent = &storage[60];
#pragma omp target data map(tofrom : p[1 : 3]) use_device_ptr(p, absent)
  {
    CHECK(p != storage && p + 1 == omp_get_mapped_ptr(&storage[1], 0));
    CHECK(absent == &storage[60]);
#pragma omp target is_device_ptr(p)
    p[3] += p[1];
    CHECK(storage[3] == 4);
  }
  CHECK(p == storage && storage[3] == 6 && !omp_target_is_present(&storage[1], 0));

#pragma omp target enter data map(to : storage[0 : 4]) device(1)
  p = &storage[2];
#pragma omp target data use_device_ptr(p) device(1)
  CHECK(p != &storage[2] && read_device(p, 1) == 3);
  CHECK(device_copy(&storage[2], 1) == 3);
#pragma omp target exit data map(release : storage[0 : 4]) device(1)
  CHECK(!omp_target_is_present(storage, 1));
  puts("ok");
}
