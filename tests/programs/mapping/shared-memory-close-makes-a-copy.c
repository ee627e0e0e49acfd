/* Under unified_shared_memory `close` makes a device copy, which other maps use while it lasts. */
#pragma omp requires unified_shared_memory
#include "check.h"

int main(void) {
  int near = 1, far = 10;
#pragma omp target data map(close, tofrom : near)
  {
    near = 100;
#pragma omp target map(tofrom : near) map(to : far)
    near += ++far;
    CHECK(near == 100 && far == 11 && device_copy(&near, 0) == 12);
#pragma omp target update to(near)
    CHECK(device_copy(&near, 0) == 100);
#pragma omp target map(tofrom : near)
    near++;
  }
  CHECK(near == 101);
#pragma omp target map(to : near)
  near++;
  CHECK(near == 102);
  puts("ok");
}
