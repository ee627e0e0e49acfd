/* An array that is mapped implicitly while only a section of it is present uses that section. */
#include "check.h"

int main(void) {
  int a[8] = {0, 1, 2, 3, 4, 5, 6, 7};
#pragma omp target data map(tofrom : a[2 : 3])
  {
    a[2] = -1;
#pragma omp target
    a[4] += a[2];
    CHECK(a[4] == 4 && !omp_target_is_present(a, 0));
  }
  CHECK(a[2] == 2 && a[4] == 6 && !omp_target_is_present(&a[2], 0));
  puts("ok");
}
