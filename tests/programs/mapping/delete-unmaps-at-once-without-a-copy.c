/* `delete` removes a mapping whatever its count, on one device, and the next map starts afresh. */
#include "check.h"

int main(void) {
  int x = 1;
#pragma omp target enter data map(to : x) device(1)
#pragma omp target enter data map(to : x)
#pragma omp target data map(tofrom : x)
  {
#pragma omp target map(x)
    x = 2;
#pragma omp target exit data map(delete : x)
    CHECK(!omp_target_is_present(&x, 0));
  }
  CHECK(x == 1 && device_copy(&x, 1) == 1);
#pragma omp target exit data map(delete : x)
#pragma omp target map(x)
  x += 10;
  CHECK(x == 11 && !omp_target_is_present(&x, 0));
  puts("ok");
}
