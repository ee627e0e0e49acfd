/* Constructs that name the host's device number use the host's data and leave the devices alone,
   even when offloading is mandatory. */
#include "check.h"

int main(void) {
  int host = omp_get_initial_device(), x = 1, on_host = 0, *p = &x;
  CHECK(host == 4);
#pragma omp target enter data map(to : x) device(0)
#pragma omp target enter data map(to : x) device(host)
#pragma omp target map(to : x) map(from : on_host) device(host)
  x += 10, on_host = omp_is_initial_device();
#pragma omp target update from(x) device(host)
#pragma omp target data use_device_ptr(p) device(host)
  CHECK(p == &x);
#pragma omp target exit data map(from : x) device(host)
  omp_set_default_device(host);
#pragma omp target map(to : x)
  x += 100;
  CHECK(on_host && x == 111 && device_copy(&x, 0) == 1);
  puts("ok");
}
