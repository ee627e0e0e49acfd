/* One of each thing that an OMPT tool hears of. With an argument, many from several threads. */
#include "check.h"

static void in_threads(void) {
#pragma omp parallel for num_threads(4)
  for (int i = 0; i < 200; i++) {
    int value = i;
#pragma omp target map(tofrom : value) device(i % 2)
    value++;
    CHECK(value == i + 1);
  }
}

static void one_of_each(void) {
  int values[100] = {1}, own[10] = {2}, host = omp_get_initial_device();
#pragma omp target enter data map(to : values)
#pragma omp target teams num_teams(2) firstprivate(own)
  if (omp_get_team_num() == 0) values[0] += own[0];
#pragma omp target update from(values[0 : 5]) nowait
#pragma omp taskwait
  CHECK(values[0] == 3);
#pragma omp target exit data map(from : values)

  void *first = omp_target_alloc(40, 0), *second = omp_target_alloc(40, 1);
  CHECK(omp_target_memcpy(first, own, 40, 0, 0, 0, host) == 0);
  CHECK(omp_target_memcpy(second, first, 40, 0, 0, 1, 0) == 0);
  CHECK(omp_target_associate_ptr(own, second, 40, 0, 1) == 0);
  CHECK(omp_target_disassociate_ptr(own, 1) == 0);
  omp_target_free(first, 0);
  omp_target_free(second, 1);
}

int main(int count, char **arguments) {
  count > 1 ? in_threads() : one_of_each();
  fputs("ok\n", stderr);
}
