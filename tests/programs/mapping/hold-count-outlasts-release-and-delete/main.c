/* ompx_hold has a count of its own, which exit data cannot lower. Data stays present, and is not
   copied back, until both counts are zero. */
#include "check.h"

int main(void) {
  int x = 1;
#pragma omp target data map(ompx_hold, tofrom : x)
  {
#pragma omp target map(tofrom : x)
    x = 2;
#pragma omp target exit data map(from : x)
#pragma omp target exit data map(release : x)
#pragma omp target exit data map(delete : x)
    CHECK(x == 1 && device_copy(&x, 0) == 2);
  }
  CHECK(x == 2 && !omp_target_is_present(&x, 0));

#pragma omp target data map(ompx_hold, tofrom : x)
  {
#pragma omp target enter data map(alloc : x)
#pragma omp target map(ompx_hold, tofrom : x)
    x = 3;
  }
  CHECK(x == 2 && device_copy(&x, 0) == 3);
#pragma omp target exit data map(from : x)
  CHECK(x == 3 && !omp_target_is_present(&x, 0));
  puts("ok");
}
