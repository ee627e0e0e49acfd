/* The program calls exit while a second thread is still launching kernels. In 20 processes, each
   ends with the status that it asked for, with no crash or hang.
   Basis: OpenMP is silent; a user expects exit to work with a background thread running. */
#include <pthread.h>

#include "check.h"

static _Atomic int launches;
static void *keep_busy(void *unused) {
  for (;; launches++) CHECK(on_device());
  return unused;
}

static void one_process(void) {
  pthread_t busy;
  alarm(5);
  CHECK(pthread_create(&busy, NULL, keep_busy, NULL) == 0);
  while (launches < 100) usleep(1000);
  exit(42);
}

int main(int argc, char **argv) {
  if (argc > 1) one_process();
  for (int round = 0, status; round < 20; round++) {
    if (!fork()) execl("/proc/self/exe", argv[0], "child", NULL), _exit(127);
    wait(&status);
    fprintf(stderr, "process %d: status %#x\n", round, status);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 42);
  }
  puts("ok");
}
