/* omp_get_mapped_ptr gives the address that a kernel on that device sees, null for absent data and
   the pointer itself for the host. It leaves the count alone. */
#include "check.h"

int main(void) {
  int a[8] = {0};
  uintptr_t seen[2];
  for (int device = 0; device < 2; device++) {
#pragma omp target enter data map(to : a[2 : 4]) device(device)
#pragma omp target map(to : a[2 : 4]) map(from : seen[device : 1]) device(device)
    seen[device] = (uintptr_t)&a[5];
    CHECK((uintptr_t)omp_get_mapped_ptr(&a[5], device) == seen[device]);
    CHECK(seen[device] != (uintptr_t)&a[5]);
  }
  CHECK(seen[0] != seen[1]);
  CHECK(!omp_get_mapped_ptr(&a[1], 0) && !omp_get_mapped_ptr(&a[6], 0));
  CHECK(!omp_get_mapped_ptr(&a[2], 2) && !omp_get_mapped_ptr(NULL, 0));
  CHECK(omp_get_mapped_ptr(a, omp_get_initial_device()) == a);
#pragma omp target exit data map(release : a[2 : 4]) device(0)
  CHECK(!omp_get_mapped_ptr(&a[5], 0) && omp_get_mapped_ptr(&a[5], 1));
  puts("ok");
}
