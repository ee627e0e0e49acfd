/* Memory from omp_alloc and the allocate directive is private to the thread
   that asked for it, until it shares the address. */
#pragma omp requires dynamic_allocators
#include "check.h"

enum { THREADS = 40, LENGTH = 16, TEAMS = 4 };

/* Every thread writes before any reads, so blocks that overlap give a wrong sum. */
static long fill_and_sum(long *block) {
  long sum = 0;
  for (int i = 0; i < LENGTH; i++) block[i] = omp_get_thread_num() + 1;
#pragma omp barrier
  for (int i = 0; i < LENGTH; i++) sum += block[i];
  return sum;
}

static void for_each_thread(void) {
  long sums[THREADS][3] = {{0}};
  int threads = 0;
#pragma omp target map(tofrom : sums, threads)
#pragma omp parallel num_threads(THREADS)
  {
    int me = omp_get_thread_num();
    long declared[LENGTH];
#pragma omp allocate(declared) allocator(omp_thread_mem_alloc)
    long *plain = omp_alloc(sizeof declared, omp_default_mem_alloc);
    long *unnamed = omp_alloc(sizeof declared, omp_null_allocator);
    sums[me][0] = fill_and_sum(plain), sums[me][1] = fill_and_sum(unnamed);
    sums[me][2] = fill_and_sum(declared);
    omp_free(plain, omp_default_mem_alloc), omp_free(unnamed, omp_null_allocator);
    omp_free(NULL, omp_default_mem_alloc);
    if (me == 0) threads = omp_get_num_threads();
  }
  CHECK(threads > 1);
  for (int me = 0; me < threads; me++)
    for (int kind = 0; kind < 3; kind++) CHECK(sums[me][kind] == LENGTH * (me + 1));
}

static void for_each_team(void) {
  int sums[TEAMS] = {0};
#pragma omp target teams distribute num_teams(TEAMS) thread_limit(64) map(tofrom : sums)
  for (int row = 0; row < TEAMS; row++) {
    int near[100];
#pragma omp allocate(near) allocator(omp_pteam_mem_alloc)
    int *far = omp_alloc(sizeof near, omp_large_cap_mem_alloc);
#pragma omp parallel for num_threads(THREADS)
    for (int i = 0; i < 100; i++) near[i] = row, far[i] = i;
    for (int i = 0; i < 100; i++) sums[row] += near[i] + far[i];
    omp_free(far, omp_large_cap_mem_alloc);
  }
  for (int row = 0; row < TEAMS; row++) CHECK(sums[row] == 100 * row + 4950);
}

int main(void) {
  CHECK(on_device());
  for_each_thread();
  for_each_team();
  puts("ok");
}
