/* Two variables can be associated with parts of one block. Disassociating one leaves the other and
   the block, and an ordinary mapping is neither replaced nor removed by these routines. */
#include "check.h"

int main(void) {
  int left = 1, right = 20, mapped = 300, *block = omp_target_alloc(2 * sizeof(int), 3);
  CHECK(omp_target_associate_ptr(&left, block, sizeof(int), 0, 3) == 0);
  CHECK(omp_target_associate_ptr(&right, block, sizeof(int), sizeof(int), 3) == 0);
#pragma omp target device(3) map(always, to : left, right)
  right += left++;
  CHECK(left == 1 && right == 20 && read_device(block + 1, 3) == 21);

  CHECK(omp_target_disassociate_ptr(&left, 0) != 0);
  CHECK(omp_target_disassociate_ptr(&left, 3) == 0);
  CHECK(omp_target_disassociate_ptr(&left, 3) != 0);
  CHECK(read_device(block, 3) == 2 && device_copy(&right, 3) == 21);

#pragma omp target data device(3) map(to : mapped)
  {
    CHECK(omp_target_associate_ptr(&mapped, block, sizeof(int), 0, 3) != 0);
    CHECK(omp_target_disassociate_ptr(&mapped, 3) != 0);
    CHECK(device_copy(&mapped, 3) == 300);
  }
  CHECK(omp_target_disassociate_ptr(&right, 3) == 0);
  omp_target_free(block, 3);
  puts("ok");
}
