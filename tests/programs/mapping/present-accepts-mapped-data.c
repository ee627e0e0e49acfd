/* `present` passes on every construct for mapped data and parts of it, and counts as usual. */
#include "check.h"

int main(void) {
  int a[4] = {1, 2, 3, 4};
#pragma omp target enter data map(to : a)
#pragma omp target enter data map(present, alloc : a[1 : 2])
  a[1] = 20;
#pragma omp target update to(present : a[1 : 1])
#pragma omp target data map(present, tofrom : a)
#pragma omp target defaultmap(present : aggregate)
  a[0] += a[1], a[3] = 40;
  CHECK(a[0] == 1);
#pragma omp target update from(present : a[0 : 1])
#pragma omp target exit data map(present, from : a)
  CHECK(a[0] == 21 && a[3] == 4);
#pragma omp target exit data map(present, from : a)
  CHECK(a[3] == 40 && !omp_target_is_present(a, 0));
  puts("ok");
}
