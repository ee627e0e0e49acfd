/* Firstprivate arrays and structs, small and large, start from the host's value, even when they are
   also mapped, and writes to them reach neither the host nor the mapping. */
#include "check.h"

enum { LARGE = 50000 };

int main(void) {
  static int large[LARGE];
  char odd[3] = {1, 2, 3};
  int mapped[2] = {10, 20};
  struct { char tag; double weight; } record = {4, 0.5};
  large[0] = 1000, large[LARGE - 1] = 20000;
#pragma omp target enter data map(to : mapped)
  mapped[1] = 300;
  for (int launch = 0; launch < 2; launch++) {
    double sum = 0;
#pragma omp target firstprivate(odd, record, large, mapped) map(from : sum)
    sum = odd[2]++ + record.tag++ + record.weight++ + mapped[1]++ + large[0]++ + large[LARGE - 1]++;
    CHECK(sum == 21307.5);
  }
  CHECK(odd[2] == 3 && record.tag == 4 && large[0] == 1000 && mapped[1] == 300);
  CHECK(device_copy(&mapped[1], 0) == 20 && !omp_target_is_present(large, 0));
  puts("ok");
}
