// Memory from omp_target_alloc is taken to be zero.
#include <omp.h>
#include <stdio.h>

int main(void) {
  enum { N = 256 };
  int device = omp_get_default_device(), host = omp_get_initial_device();
  int result[N] = {0};
  int *visits = omp_target_alloc(sizeof result, device);
#ifdef FIXED
  omp_target_memcpy(visits, result, sizeof result, 0, 0, device, host);
#endif
  for (int sweep = 0; sweep < 3; sweep++) {
#pragma omp target teams distribute parallel for is_device_ptr(visits)
    for (int i = 0; i < N; i++)
      visits[i] += 1; // @unfilled-read visits
  }
  omp_target_memcpy(result, visits, sizeof result, 0, 0, host, device);
  omp_target_free(visits, device);
  int bad = 0;
  for (int i = 0; i < N; i++) bad |= result[i] != 3;
  puts(bad ? "wrong" : "ok");
  return bad;
}
