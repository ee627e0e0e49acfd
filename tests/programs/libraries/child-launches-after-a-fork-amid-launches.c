/* A process forks again and again while other threads map and launch. No child inherits a held
   lock: each can map, launch and find the data that was resident. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 3, FORKS = 200 };
static _Atomic int running, stop;
static int resident = 7;

static void *keep_busy(void *unused) {
  int block[256] = {0};
  CHECK(on_device());
  running++;
  while (!stop) {
    block[255] = 1;
#pragma omp target enter data map(to : block)
#pragma omp target map(to : resident)
    block[255] += resident;
#pragma omp target exit data map(from : block)
    CHECK(block[255] == 8);
    omp_target_free(omp_target_alloc(64, 0), 0);
  }
  return unused;
}

static void launch_in_child(void) {
  int seen = 0;
  alarm(10);
  CHECK(on_device());
#pragma omp target map(present, to : resident) map(from : seen)
  seen = ++resident;
  CHECK(seen == 8 && resident == -1);
  _exit(0);
}

int main(void) {
  pthread_t threads[THREADS];
#pragma omp target enter data map(to : resident)
  resident = -1;
  for (int t = 0; t < THREADS; t++) CHECK(pthread_create(&threads[t], NULL, keep_busy, NULL) == 0);
  while (running < THREADS) sched_yield();
  for (int round = 0, status; round < FORKS; round++) {
    pid_t child = fork();
    if (child == 0) launch_in_child();
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    if (status) fprintf(stderr, "child %d: status %#x\n", round, status);
    CHECK(status == 0);
  }
  stop = 1;
  for (int t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
  puts("ok");
}
