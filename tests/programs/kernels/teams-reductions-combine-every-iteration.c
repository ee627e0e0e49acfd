/* Reductions of scalars and arrays across teams and threads count every iteration once. */
#include "check.h"

enum { COUNT = 10000 };
static int values[COUNT];

int main(void) {
  long sum = 5;
  int largest = 0, digits[10] = {0};
  double halves = 0;
  for (int i = 0; i < COUNT; i++) values[i] = i;
#pragma omp target data map(to : values)
  {
    memset(values, -1, sizeof values);
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(2) \
    reduction(+ : sum, digits) reduction(max : largest)
    for (int i = 0; i < COUNT; i++) {
      sum += values[i], digits[values[i] % 10]++;
      if (values[i] > largest) largest = values[i];
    }
#pragma omp target teams distribute reduction(+ : halves)
    for (int i = 0; i < COUNT; i++) halves += values[i] / 2.0;
  }
  CHECK(sum == 49995005 && largest == COUNT - 1 && halves == 24997500);
  for (int digit = 0; digit < 10; digit++) CHECK(digits[digit] == COUNT / 10);
  puts("ok");
}
