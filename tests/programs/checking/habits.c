/* Correct habits that look like mistakes. The checker must pass them in silence. */
#include "check.h"
#include <sys/mman.h>

enum { N = 1000 };

#pragma omp declare target
int table[4] = {1, 2, 3, 4}, *first = table;
#pragma omp end declare target

static void scratch_space_is_never_copied_back(void) {
  int scratch[N], sum = 0;
#pragma omp target map(alloc : scratch) map(sum)
  {
    for (int i = 0; i < N; i++) scratch[i] = 2;
    for (int i = 0; i < N; i++) sum += scratch[i] * table[1];
  }
  CHECK(sum == 4 * N);
}

static void the_host_reuses_an_output_buffer(void) {
  int out[N] = {0};
#pragma omp target data map(to : out)
  for (int step = 0; step < 5; step++) {
#pragma omp target
    for (int i = 0; i < N; i++) out[i] = step;
#pragma omp target update from(out)
    CHECK(out[N - 1] == step);
    memset(out, 7, sizeof out);
  }
}

static void the_host_changes_members_that_no_kernel_reads(void) {
  struct {
    int count, calls;
    double scale, seconds;
  } solver = {N, 0, 2, 0};
#pragma omp target data map(to : solver)
  for (int rounds = 1; rounds <= 100; rounds *= 10) {
    double sum = 0;
    solver.calls++;
    solver.seconds += 0.1;
#pragma omp target map(sum)
    for (int i = 0; i < rounds; i++) sum += *(volatile int *)&solver.count * *(volatile double *)&solver.scale;
    CHECK(sum == 2 * N * rounds);
  }
}

static void the_host_frees_what_is_still_mapped(void) {
  int *data = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), seen;
  data[0] = 5;
#pragma omp target enter data map(to : data[0 : N])
  CHECK(mprotect(data, 4096, PROT_NONE) == 0);
#pragma omp target map(from : seen)
  seen = data[0] + *first;
#pragma omp target exit data map(release : data[0 : N])
  CHECK(seen == 6);
}

static void a_kernel_allocates_for_the_host_to_copy(void) {
  uintptr_t address = 0;
#pragma omp target map(from : address)
  {
    int *block = malloc(sizeof *block);
    *block = 42;
    address = (uintptr_t)block;
  }
  CHECK(read_device((int *)address, 0) == 42);
}

static void the_host_uses_shared_memory(void) {
  void *llvm_omp_target_alloc_shared(size_t, int);
  int *count = llvm_omp_target_alloc_shared(sizeof *count, 0);
  *count = 0;
  for (int step = 0; step < 200; step++) {
#pragma omp target is_device_ptr(count)
    ++*count;
    CHECK(*count == step + 1);
  }
}

int main(void) {
  scratch_space_is_never_copied_back();
  the_host_reuses_an_output_buffer();
  the_host_changes_members_that_no_kernel_reads();
  the_host_frees_what_is_still_mapped();
  a_kernel_allocates_for_the_host_to_copy();
  the_host_uses_shared_memory();
  puts("ok");
}
