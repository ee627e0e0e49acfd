/* A kernel launched from an explicit task, inside a team or not, does not inherit that task's
   finality, and finishes its own tasks before it returns. */
#include "check.h"

static int launch(int n) {
  int in_final = -1, sum = 0, mark = 1;
#pragma omp target map(from : in_final) map(tofrom : sum) map(to : mark)
  {
    in_final = omp_in_final(), mark++;
    for (int i = 1; i <= n; i++) {
#pragma omp task shared(sum)
#pragma omp atomic
      sum += i;
    }
  }
  CHECK(mark == 1 && !in_final);
  return sum;
}

int main(void) {
  int sums[8] = {0};
  for (int threads = 1; threads <= 2; threads++) {
#pragma omp parallel num_threads(threads)
#pragma omp single
    for (int n = 0; n < 8; n++) {
#pragma omp task final(n % 2)
      sums[n] += launch(n);
    }
  }
  for (int n = 0; n < 8; n++) {
#pragma omp task final(n % 2) shared(sums)
    sums[n] += launch(n);
  }
#pragma omp taskwait
  for (int n = 0; n < 8; n++) CHECK(sums[n] == 3 * n * (n + 1) / 2);
  puts("ok");
}
