// On a CPU device an exception unwinds through device functions, running their destructors, and is
// caught by type within the kernel.
#include "check.h"

#pragma omp begin declare target
int unwound = 0;

struct Failure {
  int code;
};
struct Guard {
  ~Guard() { unwound++; }
};

__attribute__((noinline)) static void fail_at_depth(int depth, int code) {
  Guard guard;
  if (depth == 1) throw Failure{code};
  fail_at_depth(depth - 1, code);
}
#pragma omp end declare target

int main() {
  for (int device = 0; device < 4; device++) {
    int caught = 0;
#pragma omp target device(device) map(tofrom : caught)
    try {
      fail_at_depth(3, 40 + device);
    } catch (int) {
      caught = -1;
    } catch (const Failure &failure) {
      caught = failure.code;
    }
    CHECK(caught == 40 + device && device_copy(&unwound, device) == 3 && unwound == 0);
  }
  puts("ok");
}
