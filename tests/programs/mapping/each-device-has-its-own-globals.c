/* Every device starts a declare target variable from its initialiser and keeps its own value.
   A map does not copy it, but `always` and update do. */
#include "check.h"

#pragma omp begin declare target
int counter = 10;
int history[3] = {1, 2, 3};
#pragma omp end declare target

int main(void) {
  counter = history[1] = -1;
  for (int device = 0; device < 4; device++) {
#pragma omp target device(device) map(tofrom : counter)
    counter += device, history[1] *= counter;
  }
  CHECK(counter == -1 && history[1] == -1);
  for (int device = 0; device < 4; device++) {
#pragma omp target update device(device) from(counter, history[1 : 1])
    CHECK(counter == 10 + device && history[1] == 2 * counter);
  }
  counter = 50;
#pragma omp target device(1) map(always, tofrom : counter)
  counter++;
  CHECK(counter == 51 && device_copy(&counter, 1) == 51 && device_copy(&counter, 2) == 12);
  puts("ok");
}
