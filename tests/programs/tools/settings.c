/* Prints what LLVM's variables change on a GPU. */
#include <omp.h>
#include <stdio.h>

int main(void) {
  int threads = 0, values[256];
#pragma omp target teams distribute parallel for map(threads, values)
  for (int i = 0; i < 256; i++)
    if ((values[i] = i) == 0) threads = omp_get_num_threads();
  printf("%d threads, ok\n", threads);
}
