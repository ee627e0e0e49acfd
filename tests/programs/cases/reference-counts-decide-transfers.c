/* Data moves only when a count leaves or reaches zero, or with always; delete zeroes the count;
   a part shares the count of the whole; the element after a section is not present.
   Basis: OpenMP, map clause and omp_target_is_present. */
#include "check.h"

static int a[9] = {1};
static int swap_on_device(int value) {
  int old = 0, *p = a;
#pragma omp target map(from : old)
  old = p[0], p[0] = value;
  return old;
}

int main(void) {
#pragma omp target enter data map(to : a[0 : 8])
  CHECK(omp_target_is_present(&a[7], 0) && !omp_target_is_present(&a[8], 0));
  a[0] = 2;
#pragma omp target enter data map(to : a[0 : 4])
  CHECK(swap_on_device(10) == 1);
#pragma omp target enter data map(always, to : a[0 : 8])
  CHECK(swap_on_device(20) == 2);
#pragma omp target exit data map(from : a[0 : 8])
  CHECK(a[0] == 2);
#pragma omp target exit data map(always, from : a[0 : 1])
  CHECK(a[0] == 20 && swap_on_device(30) == 20);
#pragma omp target exit data map(from : a[0 : 8])
  CHECK(a[0] == 30 && !omp_target_is_present(a, 0));
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to : a[0 : 8])
  }
  CHECK(swap_on_device(40) == 30);
#pragma omp target exit data map(delete : a[0 : 8])
  CHECK(a[0] == 30 && !omp_target_is_present(a, 0));
#pragma omp target exit data map(from : a[0 : 8])
#pragma omp target update from(a[0 : 8])
  CHECK(a[0] == 30);
  puts("ok");
}
