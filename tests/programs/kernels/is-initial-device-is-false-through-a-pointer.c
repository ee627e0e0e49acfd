/* omp_is_initial_device gives 0 in every thread of a kernel even when it is called through a
   pointer, which bypasses the compile-time variant in omp.h. */
#include "check.h"

#pragma omp begin declare target
static int ask_through_pointer(void) {
  int (*volatile ask)(void) = omp_is_initial_device;
  return ask();
}
#pragma omp end declare target

int main(void) {
  int answers[3] = {-1, -1, -1}, mark = 1;
#pragma omp target map(tofrom : answers) map(to : mark)
  {
    answers[2] = ask_through_pointer(), mark++;
#pragma omp parallel num_threads(2)
    answers[omp_get_thread_num()] = ask_through_pointer();
  }
  CHECK(mark == 1 && ask_through_pointer() == 1);
  CHECK(answers[0] == 0 && answers[1] == 0 && answers[2] == 0);
  puts("ok");
}
