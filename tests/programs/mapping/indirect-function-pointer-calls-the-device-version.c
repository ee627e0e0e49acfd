/* A host pointer to an indirect function, captured by a kernel, calls that device's version. */
#include "check.h"

int state = 1;
#pragma omp declare target(state)

int add_three(void) { return state += 3; }
int times_five(void) { return state *= 5; }
#pragma omp declare target to(add_three, times_five) indirect

static int call_on(int device, int (*function)(void)) {
  int result = 0;
#pragma omp target device(device) map(from : result)
  result = function();
  return result;
}

int main(void) {
  state = 100;
  CHECK(call_on(0, add_three) == 4);
  CHECK(call_on(0, times_five) == 20);
  CHECK(call_on(1, times_five) == 5);
  CHECK(state == 100);
  puts("ok");
}
