/* The device memory routines take omp_initial_device, which is -1, as the host. (The header may
   lack the name, so the value is written out.)
   Basis: OpenMP 5.2, conforming device numbers. */
#include "check.h"

int main(void) {
  const int initial = -1;
  int sent = 6, received = 0;
  int *cell = omp_target_alloc(sizeof(int), 0);
  CHECK(cell && omp_target_memcpy(cell, &sent, sizeof sent, 0, 0, 0, initial) == 0);
#pragma omp target is_device_ptr(cell) map(to : sent)
  *cell *= ++sent;
  CHECK(omp_target_memcpy(&received, cell, sizeof received, 0, 0, initial, 0) == 0);
  CHECK(received == 42 && sent == 6);
  CHECK(omp_target_is_present(&sent, initial) && omp_get_mapped_ptr(&sent, initial) == &sent);
  int *on_host = omp_target_alloc(sizeof(int), initial);
  CHECK(on_host);
  *on_host = 1;
  omp_target_free(on_host, initial), omp_target_free(cell, 0);
  puts("ok");
}
