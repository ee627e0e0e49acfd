/* A million mappings, made in a scattered order, are alive at once and each keeps its own data. */
#include "check.h"

enum { COUNT = 1000000, SAMPLE_EVERY = 100 };
static int cells[COUNT][2]; /* the second of each pair is never mapped */

int main(void) {
  for (long i = 0; i < COUNT; i++) {
    int index = i * 7919 % COUNT, *p = cells[index];
    p[0] = index;
#pragma omp target enter data map(to : p[0 : 1])
    p[0] = -1;
  }
  for (int i = 0; i < COUNT; i += SAMPLE_EVERY) {
    int *p = cells[i];
    CHECK(!omp_target_is_present(&p[1], 0));
#pragma omp target
    p[0]++;
  }
  for (int i = 0; i < COUNT; i++) {
    int *p = cells[i];
#pragma omp target exit data map(from : p[0 : 1])
    CHECK(p[0] == i + (i % SAMPLE_EVERY == 0) && !omp_target_is_present(p, 0));
  }
  puts("ok");
}
