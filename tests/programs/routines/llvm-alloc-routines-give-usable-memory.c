/* Kernels can use memory from all three llvm_omp_target_alloc routines, and the host can use the
   host and shared kinds directly. */
#include "check.h"

void *llvm_omp_target_alloc_host(size_t size, int device);
void *llvm_omp_target_alloc_shared(size_t size, int device);
void *llvm_omp_target_alloc_device(size_t size, int device);
void llvm_omp_target_free_host(void *block, int device);
void llvm_omp_target_free_shared(void *block, int device);
void llvm_omp_target_free_device(void *block, int device);

int main(void) {
  for (int device = 0; device < 4; device++) {
    int *pinned = llvm_omp_target_alloc_host(sizeof(int), device);
    int *shared = llvm_omp_target_alloc_shared(sizeof(int), device);
    int *remote = llvm_omp_target_alloc_device(sizeof(int), device), mark = 1;
    CHECK(pinned && shared && remote);
    *pinned = device, *shared = 10;
#pragma omp target device(device) is_device_ptr(pinned, shared, remote) map(to : mark)
    *remote = ++*pinned + ++*shared, mark++;
    CHECK(mark == 1 && *pinned == device + 1 && *shared == 11);
    CHECK(read_device(remote, device) == device + 12);
    llvm_omp_target_free_host(pinned, device);
    llvm_omp_target_free_shared(shared, device);
    llvm_omp_target_free_device(remote, device);
  }
  puts("ok");
}
