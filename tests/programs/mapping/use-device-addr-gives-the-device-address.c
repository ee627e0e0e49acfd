/* Under use_device_addr, the name of a scalar, an array or a section stands for its device copy. */
#include "check.h"

int main(void) {
  int scalar = 5, array[4] = {1, 2, 3, 4}, *host_scalar = &scalar, *host_array = array;
#pragma omp target data map(tofrom : scalar, array) use_device_addr(scalar, array)
  {
    CHECK(&scalar != host_scalar && &scalar == omp_get_mapped_ptr(host_scalar, 0));
    CHECK(&array[2] == omp_get_mapped_ptr(&host_array[2], 0));
#pragma omp target has_device_addr(scalar, array)
    array[2] *= scalar++;
    CHECK(*host_scalar == 5 && host_array[2] == 3);
  }
  CHECK(scalar == 6 && array[2] == 15);
  CHECK(!omp_target_is_present(&scalar, 0) && !omp_target_is_present(array, 0));

#pragma omp target data map(to : array[1 : 2])
#pragma omp target data use_device_addr(array[1 : 2])
  CHECK(&array[2] != &host_array[2] && read_device(&array[2], 0) == 15);
  CHECK(!omp_target_is_present(&array[1], 0));
  puts("ok");
}
