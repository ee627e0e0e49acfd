/* An association makes host data present at the given device offset until it is undone: map and
   delete neither copy nor remove it, repeating it is harmless and a second buffer is refused.
   Basis: OpenMP, omp_target_associate_ptr and omp_target_disassociate_ptr. */
#include "check.h"

int main(void) {
  static int data[8];
  int host = omp_get_initial_device();
  char *pool = omp_target_alloc(256, 0), *other = omp_target_alloc(256, 0);
  CHECK(pool && other);
  for (int round = 0; round < 1000; round++) {
    int offset = round % 4 * 32, back = 0;
    CHECK(omp_target_associate_ptr(data, pool, sizeof data, offset, 0) == 0);
    CHECK(omp_target_associate_ptr(data, pool, sizeof data, offset, 0) == 0);
    if (round == 0) CHECK(omp_target_associate_ptr(data, other, sizeof data, 0, 0) != 0);
    CHECK(omp_get_mapped_ptr(&data[2], 0) == pool + offset + 2 * sizeof(int));
    data[0] = round;
#pragma omp target update to(data)
    data[0] = -1;
#pragma omp target map(tofrom : data)
    data[0] += 5;
#pragma omp target exit data map(delete : data)
    CHECK(data[0] == -1 && omp_target_is_present(data, 0) && !omp_target_is_present(data, 1));
    CHECK(omp_target_disassociate_ptr(data, 0) == 0);
    CHECK(!omp_target_is_present(data, 0) && !omp_get_mapped_ptr(data, 0));
    CHECK(omp_target_memcpy(&back, pool, sizeof back, 0, offset, host, 0) == 0);
    CHECK(back == round + 5);
  }
  omp_target_free(pool, 0), omp_target_free(other, 0);
  puts("ok");
}
