/* Constructs without a device clause use OMP_DEFAULT_DEVICE, until omp_set_default_device changes
   it for the calling task. */
#include "check.h"

static void check_default_is(int expected) {
  int x = 1;
#pragma omp target data map(to : x)
  {
#pragma omp target map(x)
    x++;
    CHECK(x == 1 && device_copy(&x, expected) == 2);
  }
}

int main(void) {
  check_default_is(2);
  omp_set_default_device(1);
  check_default_is(1);
#pragma omp parallel num_threads(2)
  {
    int mine = 3 * omp_get_thread_num();
    omp_set_default_device(mine);
#pragma omp barrier
    check_default_is(mine);
  }
  check_default_is(1);
  puts("ok");
}
