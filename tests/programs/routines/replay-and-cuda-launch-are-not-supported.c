/* Record, replay and the CUDA-style launch say "not supported" and return a nonzero result, and
   ordinary kernels go on working. */
#include <stdbool.h>
#include <stddef.h>

#include "check.h"

struct dim3 { unsigned x, y, z; };
int __tgt_activate_record_replay(int64_t device, uint64_t size, void *address, bool record,
                                 bool save_output, uint64_t *argument_offset);
int __tgt_target_kernel_replay(void *location, int64_t device, void *key, void *memory,
                               int64_t size, void **arguments, ptrdiff_t *offsets, int32_t count,
                               int32_t teams, int32_t threads, uint64_t trip_count);
unsigned llvmLaunchKernel(const void *key, struct dim3 grid, struct dim3 block, void *arguments,
                          size_t shared_size, void *stream);

enum { RECORD, REPLAY, LAUNCH, CALLS };

static void make_call(long call) {
  static char key;
  uint64_t offset = 0;
  struct dim3 one = {1, 1, 1};
  CHECK(on_device());
  if (call == RECORD) CHECK(__tgt_activate_record_replay(0, 4096, NULL, true, false, &offset) != 0);
  if (call == REPLAY) CHECK(__tgt_target_kernel_replay(0, 0, &key, 0, 0, 0, 0, 0, 1, 1, 0) != 0);
  if (call == LAUNCH) CHECK(llvmLaunchKernel(&key, one, one, NULL, 0, NULL) != 0);
  CHECK(on_device());
}

int main(void) {
  for (long call = 0; call < CALLS; call++) {
    CHECK(in_child(make_call, call) == 0);
    CHECK(strstr(said, "not supported"));
  }
  puts("ok");
}
