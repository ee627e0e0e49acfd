/* Kernels that want more than a GPU has. The argument picks one, and a macro adds those that cannot load. */
#include <omp.h>
#include <ompx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma omp begin declare target
#ifndef SHARED_BYTES
#define SHARED_BYTES (40 << 10)
#endif
volatile char tile[SHARED_BYTES] __attribute__((loader_uninitialized));
#pragma omp allocate(tile) allocator(omp_pteam_mem_alloc)

volatile int unknown;

static int descend(int depth) {
  char frame[1000];
  frame[unknown] = unknown, frame[unknown + 1] = depth;
  unknown = depth ? descend(depth - 1) : 0;
  return frame[unknown];
}
#pragma omp end declare target

static void recurse(int depth) {
#pragma omp target parallel num_threads(40) firstprivate(depth)
  for (int round = 0; round < 20; round++) unknown = descend(depth);
}

static void share(int bytes) {
#pragma omp target teams num_teams(1) ompx_dyn_cgroup_mem(bytes)
  tile[bytes % 7] = 1;
}

/* Each thread holds a hundred values at once. */
static void hoard(int threads) {
  static float values[100];
#pragma omp target teams ompx_bare num_teams(1) thread_limit(threads) map(values)
  {
    volatile float *memory = values;
    float held[100];
#pragma unroll
    for (int i = 0; i < 100; i++) held[i] = memory[i];
#pragma unroll
    for (int i = 0; i < 100; i++) memory[i] = held[99 - i];
  }
}

/* The threads whose numbers are this far apart take one lock, and each takes one of its own. */
static void contend(int apart) {
  omp_lock_t common = {0}, own[128] = {{0}};
#pragma omp target parallel num_threads(128) map(common, own)
  {
    int me = omp_get_thread_num();
    omp_set_lock(&own[me]), omp_unset_lock(&own[me]);
    if (me % apart == 0) omp_set_lock(&common), omp_unset_lock(&common);
  }
}

#ifdef FRAME_BYTES
void fill(int at) {
#pragma omp target
  {
    volatile char frame[FRAME_BYTES];
    frame[at] = 1;
  }
}
#endif

int main(int count, char **words) {
  const char *names[] = {"recurse", "share", "hoard", "contend"};
  void (*kernels[])(int) = {recurse, share, hoard, contend};
  for (int i = 0; i < 4; i++)
    if (!strcmp(words[1], names[i])) return kernels[i](atoi(words[2])), puts("ok") < 0;
  return 2;
}
