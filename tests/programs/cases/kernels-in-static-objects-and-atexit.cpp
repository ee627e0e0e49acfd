// A static object maps its data before main and unmaps it after main; its destructor and an
// atexit handler both launch kernels. Basis: OpenMP does not confine target constructs to main,
// and device data lasts until it is unmapped.
#include "check.h"

struct Counter {
  int *cell = new int(0);
  Counter() {
    int *p = cell;
#pragma omp target enter data map(to : p[0 : 1])
    CHECK(bump() == 1);
  }
  int bump() {
    int *p = cell, seen = 0;
#pragma omp target map(from : seen) map(present, alloc : p[0 : 1])
    seen = ++p[0];
    CHECK(*p == 0); // the host copy is untouched
    return seen;
  }
  ~Counter() {
    int *p = cell;
    CHECK(bump() == 4);
#pragma omp target exit data map(from : p[0 : 1])
    CHECK(*p == 4 && !omp_target_is_present(p, 0));
    puts("ok");
  }
};
static Counter counter;

int main() {
  CHECK(counter.bump() == 2);
  atexit([] { CHECK(counter.bump() == 3); });
}
