// A buffer is grown, and a view into the old one is kept.
#include <omp.h>
#include <stdio.h>

int main(void) {
  enum { N = 128 };
  int device = omp_get_default_device(), sum = 0;
  int *buffer = omp_target_alloc(N * sizeof *buffer, device), *view = buffer;
#pragma omp target teams distribute parallel for is_device_ptr(buffer)
  for (int i = 0; i < N; i++) buffer[i] = 1;
  int *larger = omp_target_alloc(2 * N * sizeof *larger, device);
  omp_target_memcpy(larger, buffer, N * sizeof *buffer, 0, 0, device, device);
  omp_target_free(buffer, device);
  buffer = larger;
#ifdef FIXED
  view = buffer;
#endif
#pragma omp target teams distribute parallel for is_device_ptr(view) reduction(+: sum)
  for (int i = 0; i < N; i++)
    sum += view[i]; // @use-after-free view
  omp_target_free(buffer, device);
  puts(sum != N ? "wrong" : "ok");
  return sum != N;
}
