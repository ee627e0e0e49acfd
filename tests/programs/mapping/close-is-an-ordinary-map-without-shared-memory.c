/* Where the device has its own memory, `close` shares the copy and the count of any other map. */
#include "check.h"

int main(void) {
  int x = 1;
#pragma omp target data map(close, tofrom : x)
  {
    x = 100;
#pragma omp target map(tofrom : x)
    x += 1;
#pragma omp target map(close, tofrom : x)
    x *= 3;
    CHECK(x == 100 && device_copy(&x, 0) == 6);
  }
  CHECK(x == 6 && !omp_target_is_present(&x, 0));
  puts("ok");
}
