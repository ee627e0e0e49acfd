/* Kernels in each shape that decides whether the simulator runs threads as a loop. Each checks its
   answer. An argument names a mistake to make, in thread 37 of team 2. */
#include <assert.h>
#include <omp.h>
#include <ompx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEAMS = 3, THREADS = 96, ALL = TEAMS * THREADS, LONG = 700001 };
enum { NONE, EARLY_READ, EARLY_DIVISION, LATE_READ, LEAVING, OTHER_BARRIER, NO_BARRIER, MISTAKES };
static const char *const names[] = {"", "early-read", "early-division", "late-read", "leaving", "other-barrier", "no-barrier"};

#define CHECK(test) ((test) ? (void)0 : (void)(printf("%s is wrong\n", __func__), exit(1)))
#define BLOCKS _Pragma("omp target teams ompx_bare num_teams(TEAMS) thread_limit(THREADS) ompx_dyn_cgroup_mem(THREADS * sizeof(int)) map(out)")
#define PLACE int me = ompx_thread_id_x(), at = ompx_block_id_x() * THREADS + me, *tile = llvm_omp_target_dynamic_shared_alloc()
#define IS_CULPRIT (at == 2 * THREADS + 37)

static int out[ALL], numbers[LONG];

#pragma omp begin declare target
/* Gives the value of the next thread. */
__attribute__((noinline)) static int pass_on(int *tile, int me, int value) {
  tile[me] = value;
  ompx_sync_block_acq_rel();
  value = tile[(me + 1) % THREADS];
  ompx_sync_block_acq_rel();
  return value;
}

static int pass_down(int *tile, int me, int value, int depth) {
  return depth ? pass_on(tile, me, pass_down(tile, me, value, depth - 1)) + pass_down(tile, me, 0, depth - 1) : value;
}
#pragma omp end declare target

static void loop_without_waits(int mistake) {
  BLOCKS {
    PLACE;
    assert(tile);
    if (mistake == EARLY_READ) at = *(IS_CULPRIT ? (int *volatile)64 : out);  /* early-read */
    out[at] = 1000 / (mistake == EARLY_DIVISION ? at - 2 * THREADS - 37 : at + 1); /* early-division */
  }
  for (int i = 0; i < ALL; i++) CHECK(out[i] == 1000 / (i + 1));
}

static void loop_of_a_long_reduction(void) {
  long sum = 0;
#pragma omp target teams distribute parallel for map(numbers)
  for (int i = 0; i < LONG; i++) numbers[i] += i;
#pragma omp target teams distribute parallel for reduction(+ : sum) map(to : numbers)
  for (int i = 0; i < LONG; i++) sum += numbers[i];
  CHECK(sum == (long)LONG * (LONG - 1) / 2);
}

/* Values of several kinds, and an array, live across barriers in a loop and in a call. */
static void loop_with_private_state(int rounds, int mistake) {
  BLOCKS {
    PLACE;
    int seen[8], value = me;
    double half = at / 2.0;
    _Bool is_odd = me & 1;
    for (int round = 0; round < rounds; round++) seen[round] = value = pass_on(tile, me, value);
    if (mistake == LATE_READ) value = *(IS_CULPRIT ? (int *volatile)64 : out); /* late-read */
    out[at] = seen[me % rounds] + 100 * value + 10000 * (int)(2 * half) + (is_odd ? 0 : 1 << 30);
  }
  for (int i = 0, me = 0; i < ALL; me = ++i % THREADS)
    CHECK(out[i] == (me + me % rounds + 1) % THREADS + 100 * ((me + rounds) % THREADS) + 10000 * i + (me & 1 ? 0 : 1 << 30));
}

static void loop_with_a_barrier(int mistake) {
  BLOCKS {
    PLACE;
    tile[me] = at;
    if (mistake == OTHER_BARRIER && IS_CULPRIT) at = pass_on(tile, me, at);
    if (mistake != LEAVING || !IS_CULPRIT) {
      if (mistake != NO_BARRIER) ompx_sync_block_acq_rel();
      out[at] = tile[(me + 1) % THREADS];
    }
  }
  for (int i = 0; i < ALL; i++) CHECK(out[i] == i - i % THREADS + (i + 1) % THREADS);
}

/* The first warp spins until the last thread has run. */
static void loop_that_spins(void) {
  BLOCKS {
    PLACE;
    if (me == 0) tile[0] = 0;
    ompx_sync_block_acq_rel();
    if (me == THREADS - 1) __atomic_store_n(tile, 5, __ATOMIC_RELAXED);
    int got = 5;
    if (me < 32)
      while (!(got = __atomic_load_n(tile, __ATOMIC_RELAXED))) {}
    out[at] = got + at;
  }
  for (int i = 0; i < ALL; i++) CHECK(out[i] == 5 + i);
}

/* Every seventh thread uses up its turn, and the others pass their stack on. */
static void fibers_for_atomics_alone(void) {
  memset(out, 0, sizeof out);
  BLOCKS {
    int me = ompx_thread_id_x(), at = ompx_block_id_x() * THREADS + me;
    for (int i = 0; i < (me % 7 ? 1 : 200); i++) __atomic_fetch_add(&out[at], at, __ATOMIC_RELAXED);
  }
  for (int i = 0; i < ALL; i++) CHECK(out[i] == i * (i % THREADS % 7 ? 1 : 200));
}

static void fibers_for_a_large_array(int count) {
  BLOCKS {
    PLACE;
    int own[2000];
    for (int i = 0; i < count; i++) own[i] = at + i;
    out[at] = own[pass_on(tile, me, me)];
  }
  for (int i = 0; i < ALL; i++) CHECK(out[i] == i + (i + 1) % THREADS);
}

static void fibers_for_recursion(int depth) {
  BLOCKS {
    PLACE;
    out[at] = pass_down(tile, me, me, depth);
  }
  for (int i = 0; i < ALL; i++) CHECK(out[i] == (i + depth) % THREADS);
}

int main(int count, char **words) {
  int mistake = NONE;
  for (int i = 1; i < MISTAKES; i++)
    if (!strcmp(words[count - 1], names[i])) mistake = i;
  volatile int three = 3;
  loop_without_waits(mistake);
  loop_with_private_state(three + 4, mistake);
  loop_with_a_barrier(mistake);
  loop_that_spins();
  loop_of_a_long_reduction();
  fibers_for_atomics_alone();
  fibers_for_a_large_array(three * 600);
  fibers_for_recursion(three);
  puts("ok");
}
