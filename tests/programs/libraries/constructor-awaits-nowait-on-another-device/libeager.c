#include <omp.h>

int device_seen = -1, mark = 1;

__attribute__((constructor)) static void load(void) {
#pragma omp target nowait device(2) map(to : mark) map(from : device_seen)
  device_seen = omp_get_device_num(), mark++;
#pragma omp taskwait
}
