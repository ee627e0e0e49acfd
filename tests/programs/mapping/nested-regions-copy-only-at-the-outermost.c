/* Nested regions and enter data share one count, so only the first entry and last exit copy. */
#include "check.h"

int main(void) {
  int x = 1;
#pragma omp target data map(tofrom : x)
  {
    x = 100;
#pragma omp target data map(tofrom : x)
    {
#pragma omp target map(tofrom : x)
      x += 1;
#pragma omp target enter data map(to : x)
    }
    CHECK(x == 100 && device_copy(&x, 0) == 2);
  }
  CHECK(x == 100 && device_copy(&x, 0) == 2 && !omp_target_is_present(&x, 1));
#pragma omp target exit data map(from : x)
  CHECK(x == 2 && !omp_target_is_present(&x, 0));
  puts("ok");
}
