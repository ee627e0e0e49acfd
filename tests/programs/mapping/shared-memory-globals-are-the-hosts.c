/* Under unified_shared_memory all devices use the host's declare target and link variables. */
#pragma omp requires unified_shared_memory
#include "check.h"

int entered = 1, linked = 2;
#pragma omp declare target(entered)
#pragma omp declare target link(linked)

#pragma omp begin declare target
static void advance(void) { entered += 1, linked += 10; }
#pragma omp end declare target

int main(void) {
  entered = 100, linked = 200;
  for (int device = 0; device < 4; device++) {
    int on_host = 1;
#pragma omp target device(device) map(from : on_host)
    advance(), on_host = omp_is_initial_device();
    CHECK(!on_host && entered == 101 + device && linked == 210 + 10 * device);
  }
#pragma omp target update from(entered)
  CHECK(entered == 104);
  puts("ok");
}
