/* A device's globals are its own, and teams reduce over them. One device is enough. */
#include "check.h"

#pragma omp declare target
int scale = 2;
#pragma omp end declare target

int linked[4] = {1, 2, 3, 4};
#pragma omp declare target link(linked)

static int scaled_sum(void) {
  int sum = 0;
#pragma omp target teams distribute num_teams(2) map(to : linked) reduction(+ : sum)
  for (int i = 0; i < 4; i++) sum += scale * linked[i];
  return sum;
}

int main(void) {
  scale = 3;
  CHECK(scaled_sum() == 20);
#pragma omp target update to(scale)
  CHECK(scaled_sum() == 30);
  puts("ok");
}
