/* This image has tasks, so libomp runs its kernel. The library's loop must then use libomp's team. */
#include "check.h"

#pragma omp declare target
int fill(int *owners, int n);
#pragma omp end declare target
int fill_alone(void);

int main(void) {
  int owners[4] = {0}, inner = 0;
#pragma omp target parallel num_threads(2) map(tofrom : owners, inner)
  {
    int answer = fill(owners, 4);
#pragma omp single
#pragma omp task
    inner = answer;
  }
  CHECK(owners[0] == 1 && owners[1] == 2 && owners[2] == 1 && owners[3] == 2 && inner == 10);
  CHECK(fill_alone() == 12 && on_device());
  puts("ok");
}
