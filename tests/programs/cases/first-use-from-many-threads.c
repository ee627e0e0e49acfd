/* Sixteen threads make the first use of the devices at the same moment, in 30 fresh processes.
   Each device gets exactly one copy of a declare target variable, so no increment is lost.
   Basis: OpenMP, thread safety of the implementation and declare target. */
#include <pthread.h>

#include "check.h"

#pragma omp begin declare target
int visits;
#pragma omp end declare target
static pthread_barrier_t start;

static void *visit(void *number) {
  pthread_barrier_wait(&start);
#pragma omp target device((long)number % 2)
#pragma omp atomic
  visits++;
  return NULL;
}

static void one_process(void) {
  pthread_t threads[16];
  alarm(10);
  pthread_barrier_init(&start, NULL, 16);
  for (long t = 0; t < 16; t++) CHECK(pthread_create(&threads[t], NULL, visit, (void *)t) == 0);
  for (int t = 0; t < 16; t++) pthread_join(threads[t], NULL);
  CHECK(visits == 0);
  for (int device = 0; device < 2; device++) {
    visits = 0;
#pragma omp target update from(visits) device(device)
    CHECK(visits == 8);
  }
}

int main(int argc, char **argv) {
  if (argc > 1) return one_process(), 0;
  for (int round = 0, status; round < 30; round++) {
    if (!fork()) execl("/proc/self/exe", argv[0], "child", NULL), _exit(127);
    wait(&status);
    if (status) fprintf(stderr, "process %d: status %#x\n", round, status);
    CHECK(status == 0);
  }
  puts("ok");
}
