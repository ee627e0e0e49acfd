/* With a false `if`, a region runs on the host's data and data constructs do nothing, even when
   offloading is mandatory. */
#include "check.h"

int main(void) {
  volatile int offload = 0;
  int x = 1, on_host = 0;
#pragma omp target enter data map(to : x) if (offload)
  CHECK(!omp_target_is_present(&x, 0));
#pragma omp target enter data map(to : x) if (!offload)
#pragma omp target map(to : x) map(from : on_host) if (offload)
  x += 10, on_host = omp_is_initial_device();
#pragma omp target update from(x) if (offload)
#pragma omp target data map(always, tofrom : x) if (0)
  x += 100;
#pragma omp target exit data map(delete : x) if (offload)
  CHECK(on_host && x == 111 && device_copy(&x, 0) == 1);
  puts("ok");
}
