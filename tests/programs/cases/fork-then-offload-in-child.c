/* A program offloads, then forks. On a CPU device the child inherits the device's data, can
   offload and can exit normally, and nothing it does reaches the parent.
   Basis: OpenMP is silent on fork; this is what a user of a process pool expects. */
#include "check.h"

#pragma omp begin declare target
int total = 1;
#pragma omp end declare target
static int step[1] = {10};

static int add_step(void) {
  int seen = 0;
#pragma omp target map(from : seen) map(present, alloc : step)
  seen = total += step[0]++;
  return seen;
}

int main(void) {
#pragma omp target enter data map(to : step)
  CHECK(add_step() == 11);
  for (int child = 0, status; child < 3; child++) {
    if (!fork()) {
      alarm(5);
      CHECK(add_step() == 22 && total == 1 && step[0] == 10);
      exit(0);
    }
    wait(&status);
    CHECK(status == 0);
  }
  CHECK(add_step() == 22 && total == 1 && step[0] == 10);
  puts("ok");
}
