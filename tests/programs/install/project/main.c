/* LLVM's runtime gives a CPU kernel the host's device number. */
#include <omp.h>
#include <stdio.h>

int main(void) {
  int number = -1;
#pragma omp target map(from : number) device(0)
  number = omp_get_device_num();
  puts(number == 0 && omp_get_num_devices() > 0 ? "ok" : "wrong");
}
