/* num_threads(100000) gets a smaller team that is still parallel, and every member of it runs. */
#include "check.h"

int main(void) {
  int size = 0, arrived = 0, mark = 1;
#pragma omp target parallel num_threads(100000) map(tofrom : size, arrived) map(to : mark)
  {
#pragma omp atomic
    arrived++;
#pragma omp single
    size = omp_get_num_threads(), mark++;
  }
  fprintf(stderr, "%d threads\n", size);
  CHECK(size > 1 && size < 100000 && arrived == size && mark == 1);
  puts("ok");
}
