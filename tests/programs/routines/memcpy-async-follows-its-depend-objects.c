/* omp_target_memcpy_async is a task: it waits for its depend objects, later tasks wait for it, and
   taskwait completes it. */
#include "check.h"

int main(void) {
  int host = omp_get_initial_device(), sent[2] = {0, 0}, received[2] = {0, 0}, token = 0;
  int *cells = omp_target_alloc(2 * sizeof(int), 1), gate = 0, *open = &gate;
  omp_depend_t after[2];
#pragma omp depobj(after[0]) depend(in : sent)
#pragma omp depobj(after[1]) depend(inout : token)
#pragma omp parallel num_threads(2)
#pragma omp single
  {
    /* Holds back the data until all the calls have returned. */
#pragma omp task depend(out : sent)
    {
      while (!__atomic_load_n(open, __ATOMIC_ACQUIRE)) {}
      sent[1] = 6;
    }
    CHECK(!omp_target_memcpy_async(cells, sent, sizeof(int), 0, sizeof(int), 1, host, 2, after));
#pragma omp target nowait device(1) is_device_ptr(cells) depend(inout : token)
    cells[1] = cells[0] * 7;
    CHECK(!omp_target_memcpy_async(received, cells, sizeof received, 0, 0, host, 1, 1, &after[1]));
    __atomic_store_n(open, 1, __ATOMIC_RELEASE);
#pragma omp taskwait
    CHECK(received[0] == 6 && received[1] == 42);
  }
  CHECK(omp_target_memcpy_async(received, cells, sizeof(int), 0, sizeof(int), host, 1, 0, 0) == 0);
#pragma omp taskwait
  CHECK(received[0] == 42);
  /* An empty block is null, and copying nothing to it succeeds in both forms. */
  void *empty = omp_target_alloc(0, 1);
  CHECK(omp_target_memcpy(empty, sent, 0, 0, 0, 1, host) == 0);
  CHECK(omp_target_memcpy_async(empty, sent, 0, 0, 0, 1, host, 2, after) == 0);
#pragma omp taskwait
#pragma omp depobj(after[0]) destroy
#pragma omp depobj(after[1]) destroy
  omp_target_free(cells, 1);
  puts("ok");
}
