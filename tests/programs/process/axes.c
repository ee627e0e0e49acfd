/* A grid of 2 x 3 blocks of 4 x 2 x 2 threads, launched as rustc's std::offload does: the scalar
   counts are the products of the record's. It is built for AMD, with --wrap. */
#include "check.h"

struct record {
  char start[72];
  uint32_t teams[3], threads[3];
};

int __real___tgt_target_kernel(void *, int64_t, int32_t, int32_t, void *, struct record *);

int __wrap___tgt_target_kernel(void *ident, int64_t device, int32_t teams, int32_t threads,
                               void *key, struct record *record) {
  teams = record->teams[0] * record->teams[1] * record->teams[2];
  threads = record->threads[0] * record->threads[1] * record->threads[2];
  return __real___tgt_target_kernel(ident, device, teams, threads, key, record);
}

int main(void) {
  int count = 0;
#pragma omp target teams ompx_bare num_teams(2, 3, 1) thread_limit(4, 2, 2) map(tofrom : count)
  __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
  CHECK(count == 6 * 16);
  puts("ok");
}
