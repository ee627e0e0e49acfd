/* `always` copies data that is already present: only the named part, in the named direction. */
#include "check.h"

int main(void) {
  int a[4] = {1, 2, 3, 4}, sum = 0;
#pragma omp target enter data map(to : a)
  for (int i = 0; i < 4; i++) a[i] *= 100;
#pragma omp target map(always, to : a[1 : 2]) map(from : sum)
  sum = a[1]++ + a[2]++;
  CHECK(sum == 500 && a[1] == 200 && a[2] == 300);
  CHECK(device_copy(&a[0], 0) == 1 && device_copy(&a[3], 0) == 4);
#pragma omp target map(always, from : a[2 : 2])
  a[3] += 5;
  CHECK(a[0] == 100 && a[1] == 200 && a[2] == 301 && a[3] == 9);
#pragma omp target exit data map(release : a)
  CHECK(!omp_target_is_present(a, 0));
  puts("ok");
}
