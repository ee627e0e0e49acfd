#include <omp.h>

int devices_reached;

__attribute__((constructor)) static void load(void) {
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1)
    for (int device = 0; device < 2; device++) {
      int mark = 1, seen = 0;
#pragma omp target device(device) map(to : mark) map(from : seen)
      seen = ++mark;
      devices_reached += seen == 2 && mark == 1;
    }
}
