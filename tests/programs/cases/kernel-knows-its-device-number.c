/* Inside a target region, omp_get_device_num gives the number of the device that runs it, and
   on the host it gives the host's number. Basis: OpenMP, omp_get_device_num. */
#include "check.h"

int main(void) {
  CHECK(omp_get_num_devices() > 1);
  for (int device = 0; device < omp_get_num_devices(); device++) {
    int number = -9, mark = 1;
#pragma omp target device(device) map(from : number) map(to : mark)
    number = omp_get_device_num(), mark++;
    fprintf(stderr, "device %d calls itself %d\n", device, number);
    CHECK(mark == 1);
    CHECK(number == device);
  }
  CHECK(omp_get_device_num() == omp_get_initial_device());
  puts("ok");
}
