/* Enter data, update, target and exit data with nowait run in the order that depend gives them,
   among host tasks, in two independent chains on two devices. */
#include "check.h"

static void start_chain(int *p, int device) {
#pragma omp target enter data nowait device(device) depend(out : p[0]) map(to : p[0 : 2])
#pragma omp task depend(inout : p[0])
  p[0] = -1, p[1] = 7;
#pragma omp target update nowait device(device) depend(inout : p[0]) to(p[1 : 1])
#pragma omp target nowait device(device) depend(inout : p[0]) map(present, alloc : p[0 : 2])
  p[0] *= p[1]++;
#pragma omp target update nowait device(device) depend(inout : p[0]) from(p[1 : 1])
#pragma omp task depend(inout : p[0])
  CHECK(p[0] == -1 && p[1] == 8);
#pragma omp target teams distribute parallel for nowait device(device) depend(inout : p[0])
  for (int i = 0; i < 2; i++) p[i] += 1000;
#pragma omp target exit data nowait device(device) depend(inout : p[0]) map(from : p[0 : 2])
}

int main(void) {
  for (int round = 0; round < 20; round++) {
    int a[2] = {round}, b[2] = {-round};
    start_chain(a, 0);
    start_chain(b, 3);
#pragma omp taskwait
    CHECK(a[0] == 1000 + 7 * round && a[1] == 1008 && !omp_target_is_present(a, 0));
    CHECK(b[0] == 1000 - 7 * round && b[1] == 1008 && !omp_target_is_present(b, 3));
  }
  puts("ok");
}
