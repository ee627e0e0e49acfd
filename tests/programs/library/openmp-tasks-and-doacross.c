/* Task reductions, doacross loops, regions in tasks, the task queries and made allocators work in a kernel. */
#include "check.h"

int main(void) {
  long total = 5;
#pragma omp target map(total)
#pragma omp parallel for reduction(task, + : total)
  for (int i = 1; i <= 100; i++) {
    total += 1;
#pragma omp task in_reduction(+ : total)
    total += i;
  }
  CHECK(total == 5 + 100 + 5050);

  int paths[12][12], chain[90], after[90];
  for (int i = 0; i < 144; i++) paths[i / 12][i % 12] = 1;
#pragma omp target parallel map(paths) map(from : chain, after)
  {
#pragma omp for ordered(2) nowait
    for (int i = 1; i < 12; i++)
      for (int j = 1; j < 12; j++) {
#pragma omp ordered depend(sink : i - 1, j) depend(sink : i, j - 1)
        paths[i][j] = paths[i - 1][j] + paths[i][j - 1];
#pragma omp ordered depend(source)
      }
#pragma omp for ordered(1) schedule(dynamic, 2)
    for (int i = 0; i < 90; i++) {
#pragma omp ordered depend(sink : i - 1)
      chain[i] = i ? chain[i - 1] + i : 0;
#pragma omp ordered depend(source)
    }
#pragma omp for schedule(static, 1)
    for (int i = 0; i < 90; i++) after[i] = omp_get_thread_num() == i % omp_get_num_threads();
  }
  CHECK(paths[11][11] == 705432 && chain[89] == 4005);
  for (int i = 0; i < 90; i++) CHECK(after[i]);

  /* The optimiser does not see these regions. */
  int rows[3][20] = {0};
#pragma omp target map(rows)
  {
#pragma omp taskloop shared(rows)
    for (int i = 0; i < 2; i++) {
#pragma omp parallel for
      for (int j = 0; j < 20; j++) rows[i][j]++;
    }
#pragma omp task depend(out : rows) shared(rows)
#pragma omp parallel for
    for (int j = 0; j < 20; j++) rows[2][j]++;
#pragma omp taskwait
  }
  for (int i = 0; i < 60; i++) CHECK(rows[i / 20][i % 20] == 1);

  int kinds[4], is_aligned = 0;
#pragma omp target map(from : kinds, is_aligned)
  {
#pragma omp task shared(kinds)
    kinds[0] = 2 * omp_in_explicit_task() + omp_in_final();
#pragma omp task final(1) shared(kinds)
    {
#pragma omp task shared(kinds)
      kinds[1] = omp_in_final();
      kinds[2] = omp_in_final();
    }
#pragma omp taskwait
    kinds[3] = omp_in_final();

    omp_alloctrait_t alignment = {omp_atk_alignment, 1024};
    omp_allocator_handle_t allocator = omp_init_allocator(omp_const_mem_space, 1, &alignment);
    int *grown = omp_alloc(sizeof(int), allocator);
    *grown = 77;
    grown = omp_realloc(grown, 5000, allocator, allocator);
    is_aligned = (uintptr_t)grown % 1024 == 0 && *grown == 77;
    omp_free(grown, allocator), omp_destroy_allocator(allocator);
  }
  CHECK(kinds[0] == 2 && kinds[1] == 1 && kinds[2] == 1 && kinds[3] == 0 && is_aligned);
  puts("ok");
}
