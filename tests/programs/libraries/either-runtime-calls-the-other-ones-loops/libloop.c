/* An image that Offramp's own teams can run. */
#include <omp.h>

#pragma omp declare target
int fill(int *owners, int n) {
#pragma omp for schedule(static, 1)
  for (int i = 0; i < n; i++) owners[i] += 1 + omp_get_thread_num();
  int inner = 0;
#pragma omp parallel num_threads(1)
  inner = omp_get_level() + owners[0] + owners[1] + owners[2] + n;
  return inner;
}
#pragma omp end declare target

int fill_alone(void) {
  int owners[4] = {0};
#pragma omp target parallel num_threads(2) map(tofrom : owners)
  fill(owners, 4);
  return owners[2] * 10 + owners[3];
}
