/* Says where a kernel ran. */
#include <omp.h>
#include <stdio.h>

int main(void) {
  int is_host = 1;
#pragma omp target map(is_host)
  is_host = omp_is_initial_device();
  printf("%d devices, ran on the %s\n", omp_get_num_devices(), is_host ? "host" : "device");
}
