/* An update of a[start:count:stride] moves elements start + i * stride and no others. */
#include "check.h"

int main(void) {
  int a[12];
  for (int i = 0; i < 12; i++) a[i] = i;
#pragma omp target data map(to : a)
  {
    for (int i = 0; i < 12; i++) a[i] = -1;
#pragma omp target update from(a[0 : 3 : 4])
    for (int i = 0; i < 12; i++) CHECK(a[i] == (i % 4 == 0 ? i : -1));

    for (int i = 0; i < 12; i++) a[i] = 100 + i;
#pragma omp target update to(a[1 : 3 : 2])
    for (int i = 0; i < 12; i++)
      CHECK(device_copy(&a[i], 0) == (i == 1 || i == 3 || i == 5 ? 100 + i : i));
  }
  puts("ok");
}
