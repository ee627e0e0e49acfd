/* A captured pointer is translated if it lies between a section's base address and its end: the
   extended address range. */
#include "check.h"

int main(void) {
  static int storage[16] = {[8] = 80, [9] = 90};
  int *base = storage, *gap = storage + 3, *inside = storage + 9;
  int by_base = 0, by_gap = 0, by_inside = 0;
#pragma omp target data map(to : base[8 : 4])
  {
    memset(storage, -1, sizeof storage);
#pragma omp target map(from : by_base, by_gap, by_inside)
    by_base = base[8], by_gap = gap[6], by_inside = inside[0];
  }
  CHECK(by_inside == 90);
  CHECK(by_base == 80);
  CHECK(by_gap == 90);
  puts("ok");
}
