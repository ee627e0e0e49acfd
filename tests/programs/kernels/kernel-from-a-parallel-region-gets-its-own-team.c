/* Each thread of a host team launches a kernel that starts as thread 0 at level 0 and can form a
   full team. The host thread keeps its place. */
#include "check.h"

int main(void) {
  int launches = 0;
#pragma omp parallel num_threads(3) reduction(+ : launches)
  {
    int me = omp_get_thread_num(), number = -1, nested = -1, threads = 0, mark = 1;
#pragma omp target map(from : number, nested) map(tofrom : threads) map(to : mark)
    {
      number = omp_get_thread_num(), nested = omp_in_parallel(), mark++;
#pragma omp parallel num_threads(2) reduction(+ : threads)
      threads += omp_get_level();
    }
    CHECK(number == 0 && !nested && threads == 2 && mark == 1);
    CHECK(omp_get_thread_num() == me && omp_get_num_threads() == 3);
    launches++;
  }
  CHECK(launches == 3);
  puts("ok");
}
