/* What the OpenMP optimiser once broke: serial code that reads a variable and then changes it, and a
   dynamic loop in a nested region. */
#include "check.h"

int main(void) {
  int counter = 1, seen[256] = {0};
#pragma omp target map(counter, seen)
  {
#pragma omp parallel for
    for (int i = 0; i < 256; i++) seen[i] = 1;
    if (counter < 5) {
      counter = 7;
#pragma omp parallel for
      for (int i = 0; i < 256; i++) seen[i] += i;
    }
  }
  CHECK(counter == 7);
  for (int i = 0; i < 256; i++) CHECK(seen[i] == i + 1);

  int total = 0;
#pragma omp target parallel num_threads(3) map(total)
#pragma omp single
#pragma omp parallel for schedule(guided)
  for (int i = 1; i <= 9; i++) {
#pragma omp atomic
    total += i;
  }
  CHECK(total == 45);
  puts("ok");
}
