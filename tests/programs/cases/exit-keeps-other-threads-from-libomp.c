/* A thread offloads until the process ends, and exit is slow to finish after libomp's destructor.
   Its regions still run while the program's destructors do, and later ones do not wake libomp.
   Basis: OpenMP is silent; a user expects exit to work with a background thread running. */
#include <pthread.h>

#include "check.h"

static _Atomic int launches;

static void *keep_busy(void *unused) {
  for (;; launches++) {
    int threads = 0;
#pragma omp target parallel num_threads(2) reduction(+ : threads)
    threads++;
    CHECK(threads == 2 && on_device());
  }
  return unused;
}

static void await_launches(void) {
  for (int goal = launches + 3; launches < goal;) usleep(1000);
}

__attribute__((destructor)) static void in_destructor(void) { await_launches(); }

static void after_all_destructors(int status, void *unused) {
  int before = launches;
  usleep(100 * 1000);
  CHECK(launches <= before + 1);
  /* A thread whose assertion fails in libomp can no longer stop the process. */
  CHECK(pread(STDERR_FILENO, said, sizeof said - 1, 0) >= 0);
  puts(strstr(said, "OMP: Error") ? said : "ok");
}

/* A handler that is registered before libc starts runs after the loader's. */
static void before_libc(void) { on_exit(after_all_destructors, NULL); }
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = before_libc;

int main(void) {
  pthread_t busy;
  CHECK(dup2(fileno(tmpfile()), STDERR_FILENO) == STDERR_FILENO);
  CHECK(pthread_create(&busy, NULL, keep_busy, NULL) == 0);
  await_launches();
}
