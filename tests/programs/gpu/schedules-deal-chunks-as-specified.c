/* Chunks go to threads as the schedule says, whether a clause or omp_set_schedule names it, and
   ordered regions run in the order of their iterations. */
#include "check.h"

enum { THREADS = 35, COUNT = 500, CHUNK = 6 };

static void chunks_from_clauses(void) {
  int blocks[COUNT], cyclic[COUNT], dynamic[COUNT], guided[COUNT], threads = 0;
#pragma omp target parallel num_threads(THREADS) \
    map(from : blocks, cyclic, dynamic, guided, threads)
  {
    int me = omp_get_thread_num();
    if (me == 0) threads = omp_get_num_threads();
#pragma omp for schedule(static)
    for (int i = 0; i < COUNT; i++) blocks[i] = me;
#pragma omp for schedule(static, CHUNK)
    for (int i = 0; i < COUNT; i++) cyclic[i] = me;
#pragma omp for schedule(dynamic, CHUNK)
    for (int i = 0; i < COUNT; i++) dynamic[i] = me;
#pragma omp for schedule(guided, CHUNK)
    for (int i = 0; i < COUNT; i++) guided[i] = me;
  }
  int blocks_of[THREADS] = {0}, guided_start = 0;
  CHECK(threads > 1 && blocks[0] != blocks[COUNT - 1]);
  for (int i = 0; i < COUNT; i++) {
    if (i == 0 || blocks[i] != blocks[i - 1]) CHECK(++blocks_of[blocks[i]] == 1);
    CHECK(cyclic[i] == i / CHUNK % threads && dynamic[i] == dynamic[i - i % CHUNK]);
    if (guided[i] == guided[guided_start]) continue;
    CHECK(i - guided_start >= CHUNK);
    guided_start = i;
  }
}

static void chunks_from_set_schedule(omp_sched_t kind) {
  int owner[COUNT], runs[COUNT] = {0}, threads = 0, chunk = 0;
  omp_sched_t inherited;
#pragma omp target map(tofrom : runs) map(from : owner, threads, chunk, inherited)
  {
    omp_set_schedule(kind, CHUNK);
#pragma omp parallel num_threads(THREADS)
    {
      if (omp_get_thread_num() == 1) {
        threads = omp_get_num_threads();
        omp_get_schedule(&inherited, &chunk);
      }
#pragma omp for schedule(runtime)
      for (int i = 0; i < COUNT; i++) {
        owner[i] = omp_get_thread_num();
#pragma omp atomic
        runs[i]++;
      }
    }
  }
  CHECK(threads > 1 && (inherited & ~omp_sched_monotonic) == kind);
  CHECK(kind == omp_sched_auto || chunk == CHUNK);
  for (int i = 0; i < COUNT; i++) {
    CHECK(runs[i] == 1);
    if (kind == omp_sched_static) CHECK(owner[i] == i / CHUNK % threads);
    if (kind == omp_sched_dynamic) CHECK(owner[i] == owner[i - i % CHUNK]);
  }
}

static void ordered_regions(void) {
  int order[4][COUNT], length[4] = {0};
#pragma omp target parallel num_threads(THREADS) map(from : order) map(tofrom : length)
  {
#pragma omp for ordered schedule(static)
    for (int i = 0; i < COUNT; i++) {
#pragma omp ordered
      order[0][length[0]++] = i;
    }
#pragma omp for ordered schedule(static, 2) nowait
    for (unsigned i = 0; i < COUNT; i++) {
#pragma omp ordered
      order[1][length[1]++] = i;
    }
#pragma omp for ordered schedule(dynamic, 3)
    for (long i = COUNT; i > 0; i--) {
#pragma omp ordered
      order[2][length[2]++] = COUNT - i;
    }
    /* An iteration that skips its ordered region must still pass the turn on. */
#pragma omp for ordered schedule(guided)
    for (unsigned long i = 0; i < 2 * COUNT; i++) {
      if (i % 2) continue;
#pragma omp ordered
      order[3][length[3]++] = i / 2;
    }
  }
  for (int loop = 0; loop < 4; loop++) {
    CHECK(length[loop] == COUNT);
    for (int i = 0; i < COUNT; i++) CHECK(order[loop][i] == i);
  }
}

int main(void) {
  CHECK(on_device());
  chunks_from_clauses();
  chunks_from_set_schedule(omp_sched_static);
  chunks_from_set_schedule(omp_sched_dynamic);
  chunks_from_set_schedule(omp_sched_guided);
  chunks_from_set_schedule(omp_sched_auto);
  ordered_regions();
  puts("ok");
}
