/* Reaches the functions of a plugin that cpu.c does not. */
#include <omp.h>
#include <stdio.h>

int main(void) {
  int value = 41, host = omp_get_initial_device();
  int *first = omp_target_alloc(4, 0), *second = omp_target_alloc(4, 1);
  omp_target_memcpy(first, &value, 4, 0, 0, 0, host);
  omp_target_memcpy(second, first, 4, 0, 0, 1, 0);
#pragma omp target device(1) is_device_ptr(second) map(from : value)
  value = *second + 1;

  omp_interop_t object = omp_interop_none;
#pragma omp interop init(target : object) device(1)
  long runtime = omp_get_interop_int(object, omp_ipr_fr_id, NULL);
  long vendor = omp_get_interop_int(object, omp_ipr_vendor, NULL);
  void *context = omp_get_interop_ptr(object, omp_ipr_device_context, NULL);
  printf("%d %ld %ld %p ok\n", value, runtime, vendor, context);
}
