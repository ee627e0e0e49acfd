// Three mistakes that a run can go on from, each made in every one of five steps.
#include <stdio.h>
#include <stdlib.h>

#pragma omp declare target
static int right_of(const int *values, int i) {
  return values[i + 1]; // the overrun
}
#pragma omp end declare target

__attribute__((noinline)) static void step(int *values, int *total, int n) {
  int unset[4], last;
#pragma omp target teams distribute parallel for map(to: values[0:n]) map(tofrom: total[0:1])
  for (int i = 0; i < n; i++)
    total[0] += right_of(values, i); // the race
#pragma omp target map(alloc: unset) map(from: last)
  last = unset[3] + 1; // the unfilled read
}

int main(void) {
  int *values = calloc(100, sizeof *values), total = 0;
  for (int i = 0; i < 5; i++) step(values, &total, 100); // the caller
  puts("ok");
}
