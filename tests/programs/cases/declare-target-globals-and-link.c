/* A declare target variable is on every device from the start and cannot be unmapped; a link
   variable is there only while mapped; a declare target pointer is attached to its mapped array.
   Basis: OpenMP, declare target (enter and link) and pointer attachment. */
#include "check.h"

int fixed = 3, linked[4] = {20}, *cursor;
#pragma omp declare target(fixed, cursor)
#pragma omp declare target link(linked)
#pragma omp begin declare target
static int sum(void) { return fixed++ + linked[0]++ + cursor[0]++; }
#pragma omp end declare target

static int sum_on(int device) {
  int seen = 0;
#pragma omp target device(device) map(from : seen) map(to : linked, cursor[0 : 1])
  seen = sum();
  return seen;
}

int main(void) {
  int hundred = 100;
  cursor = &hundred, fixed = -1;
  CHECK(omp_target_is_present(&fixed, 0) && !omp_target_is_present(linked, 0));
  CHECK(sum_on(0) == 123);
  CHECK(sum_on(1) == 123);
  CHECK(fixed == -1 && linked[0] == 20 && hundred == 100 && cursor == &hundred);
  CHECK(!omp_target_is_present(linked, 0));
#pragma omp target exit data map(delete : fixed)
  linked[0] = 50;
#pragma omp target data map(tofrom : linked)
  {
    CHECK(sum_on(0) == 154);
    CHECK(sum_on(0) == 156);
  }
  CHECK(linked[0] == 52 && omp_target_is_present(&fixed, 0));
  puts("ok");
}
