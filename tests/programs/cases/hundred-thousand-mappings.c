/* 100000 separate mappings are alive at once. Each is found by kernels and updates, and can be
   removed in an order unlike that of creation, within the time limit.
   Basis: OpenMP, map clause; a user expects a lookup not to slow with the size of the table. */
#include "check.h"

enum { COUNT = 100000 };
static int cells[COUNT][2]; /* the second of each pair is never mapped */
static int *scattered(long i) { return cells[i * 7919 % COUNT]; }

int main(void) {
  for (int i = 0; i < COUNT; i++) {
    int *p = cells[i];
    p[0] = i;
#pragma omp target enter data map(to : p[0 : 1])
  }
  for (int i = 0; i < COUNT; i++) {
    int *p = scattered(i);
    CHECK(omp_target_is_present(p, 0));
#pragma omp target
    p[0] += 3;
  }
  for (int i = 0; i < COUNT; i++) CHECK(cells[i][0] == i);
  for (int i = 0; i < COUNT; i += 10) {
    int *p = cells[i];
#pragma omp target update from(p[0 : 1])
    CHECK(p[0] == i + 3);
  }
  for (int i = COUNT - 1; i >= 0; i--) {
    int *p = scattered(i);
#pragma omp target exit data map(from : p[0 : 1])
  }
  for (int i = 0; i < COUNT; i++) CHECK(cells[i][0] == i + 3 && !omp_target_is_present(cells[i], 0));
  puts("ok");
}
