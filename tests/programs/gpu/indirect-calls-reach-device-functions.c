/* A kernel calls through pointers that it takes itself, and through host pointers to functions that
   are declared indirect, and reaches the device's version of each. */
#include "check.h"

enum { FUNCTIONS = 3, COUNT = 90 };
typedef int (*Function)(int);

int offset = 1000;
#pragma omp declare target to(offset)

int twice(int x) { return offset + 2 * x; }
int square(int x) { return offset + x * x; }
int negate(int x) { return offset - x; }
#pragma omp declare target to(twice, square, negate) indirect

Function translated(Function function) { return function; }

/* Clang 22 leaves this call to the program. */
#pragma omp begin declare variant match(device = {kind(nohost)})
void *__llvm_omp_indirect_call_lookup(void *host_function);
Function translated(Function function) { return __llvm_omp_indirect_call_lookup(function); }
#pragma omp end declare variant

static void check_results(const int results[COUNT]) {
  for (int i = 0; i < COUNT; i++) {
    const int expected[FUNCTIONS] = {2 * i, i * i, -i};
    CHECK(results[i] == 1000 + expected[i % FUNCTIONS]);
  }
}

int main(void) {
  Function from_host[FUNCTIONS] = {twice, square, negate}, from_device[FUNCTIONS];
  int direct[COUNT], untouched[COUNT], looked_up[COUNT];
  offset = 0;
#pragma omp target map(from : from_device)
  from_device[0] = twice, from_device[1] = square, from_device[2] = negate;
#pragma omp target teams distribute parallel for num_teams(2) map(to : from_device) \
    map(from : direct, untouched)
  for (int i = 0; i < COUNT; i++) {
    direct[i] = from_device[i % FUNCTIONS](i);
    untouched[i] = translated(from_device[i % FUNCTIONS])(i);
  }
  check_results(direct);
  check_results(untouched);

#pragma omp target parallel for num_threads(33) map(to : from_host) map(from : looked_up)
  for (int i = 0; i < COUNT; i++) looked_up[i] = translated(from_host[i % FUNCTIONS])(i);
  check_results(looked_up);
  puts("ok");
}
