/* libomp finds the runtime's routines behind its three llvm_omp_target allocators. */
#include "check.h"

int main(void) {
  int *pinned = omp_alloc(sizeof(int), llvm_omp_target_host_mem_alloc);
  int *shared = omp_alloc(sizeof(int), llvm_omp_target_shared_mem_alloc);
  int *remote = omp_alloc(sizeof(int), llvm_omp_target_device_mem_alloc), mark = 1;
  CHECK(pinned && shared && remote);
  *pinned = 1, *shared = 10;
#pragma omp target is_device_ptr(pinned, shared, remote) map(to : mark)
  *remote = ++*pinned + ++*shared, mark++;
  CHECK(mark == 1 && *pinned == 2 && *shared == 11 && read_device(remote, 0) == 13);
  omp_free(pinned, llvm_omp_target_host_mem_alloc);
  omp_free(shared, llvm_omp_target_shared_mem_alloc);
  omp_free(remote, llvm_omp_target_device_mem_alloc);
  puts("ok");
}
