/* Members of a struct keep their offsets and own directions, and those in between do not move. */
#include "check.h"

struct record {
  char unmapped[20];
  int in, between, out;
  struct { double both; } inner;
  int row[4];
};

int main(void) {
  struct record r = {.in = 1, .between = 2, .out = 3, .inner = {4.5}, .row = {5, 6, 7, 8}};
#pragma omp target map(to : r.in) map(from : r.out) map(tofrom : r.inner.both, r.row[1 : 2])
  r.out = ++r.in + r.row[1], r.inner.both *= 2, r.row[2] = 70;
  CHECK(r.in == 1 && r.between == 2 && r.out == 8 && r.inner.both == 9);
  CHECK(r.row[0] == 5 && r.row[1] == 6 && r.row[2] == 70 && r.row[3] == 8);
  CHECK(!omp_target_is_present(&r.in, 0) && !omp_target_is_present(&r.inner.both, 0));

#pragma omp target enter data map(to : r.in, r.out)
  CHECK(!omp_target_is_present(r.unmapped, 0));
  r.in = r.between = r.out = -1;
#pragma omp target map(tofrom : r.in, r.out)
  r.out += r.in;
  CHECK(r.in == -1 && r.out == -1);
#pragma omp target exit data map(from : r.in, r.out)
  CHECK(r.in == 1 && r.between == -1 && r.out == 9 && !omp_target_is_present(&r.in, 0));
  puts("ok");
}
