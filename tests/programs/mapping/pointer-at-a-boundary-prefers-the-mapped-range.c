/* A pointer that is both the end of one mapping and the start of another belongs to the second. */
#include "check.h"

int main(void) {
  static int storage[8] = {[4] = 44};
  int *low = storage, *high = storage + 4, seen = 0;
  uintptr_t translated = 0;
#pragma omp target enter data map(to : high[0 : 4])
#pragma omp target enter data map(to : low[0 : 4])
  storage[4] = -1;
#pragma omp target map(from : seen, translated)
  seen = *high, translated = (uintptr_t)high;
  CHECK(seen == 44 && translated == (uintptr_t)omp_get_mapped_ptr(high, 0));
  puts("ok");
}
