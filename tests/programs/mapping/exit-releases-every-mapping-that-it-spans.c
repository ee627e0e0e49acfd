/* One exit of a whole array releases, and copies back, each part that was mapped on its own.
   An exit of two members leaves the member between them alone. */
#include "check.h"

int main(void) {
  int a[9] = {0};
#pragma omp target enter data map(to : a[0 : 3])
#pragma omp target enter data map(to : a[3 : 3])
#pragma omp target enter data map(to : a[6 : 3])
#pragma omp target enter data map(to : a[6 : 3])
  for (int start = 0; start < 9; start += 3) {
#pragma omp target map(a[start : 3])
    a[start] = 7;
  }
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 7 && !omp_target_is_present(&a[0], 0));
  CHECK(a[3] == 7 && !omp_target_is_present(&a[3], 0));
  CHECK(a[6] == 0 && omp_target_is_present(&a[6], 0));

#pragma omp target enter data map(to : a[0 : 3])
#pragma omp target exit data map(delete : a)
  CHECK(!omp_target_is_present(&a[0], 0) && !omp_target_is_present(&a[6], 0));

  struct { int low, middle, high; } s = {1, 2, 3};
#pragma omp target enter data map(to : s.low)
#pragma omp target enter data map(to : s.middle)
#pragma omp target enter data map(to : s.high)
#pragma omp target exit data map(release : s.low, s.high)
  CHECK(!omp_target_is_present(&s.low, 0) && !omp_target_is_present(&s.high, 0));
  CHECK(device_copy(&s.middle, 0) == 2);
  puts("ok");
}
