/* A thread that maps or finds an array while another is still copying it in sees all of it. */
#include <pthread.h>

#include "check.h"

enum { WORDS = 1 << 21, ROUNDS = 60 };
static int data[WORDS];
static pthread_barrier_t step;

static void *watch(void *unused) {
  for (int round = 1; round <= ROUNDS; round++) {
    int first = 0, middle = 0, last = 0, *p = data;
    pthread_barrier_wait(&step);
    while (!omp_target_is_present(data, 0)) sched_yield();
    if (round % 3 == 0) {
#pragma omp target map(to : data) map(from : first, middle, last)
      last = data[WORDS - 1], middle = data[WORDS / 2], first = data[0];
    } else if (round % 3 == 1) {
#pragma omp target map(from : first, middle, last)
      last = p[WORDS - 1], middle = p[WORDS / 2], first = p[0];
    } else {
      last = device_copy(&data[WORDS - 1], 0), middle = device_copy(&data[WORDS / 2], 0);
      first = device_copy(&data[0], 0);
    }
    CHECK(first == round && middle == round && last == round);
    pthread_barrier_wait(&step);
  }
  return unused;
}

int main(void) {
  pthread_t watcher;
  CHECK(on_device());
  pthread_barrier_init(&step, NULL, 2);
  CHECK(pthread_create(&watcher, NULL, watch, NULL) == 0);
  for (int round = 1; round <= ROUNDS; round++) {
    data[0] = data[WORDS / 2] = data[WORDS - 1] = round;
    pthread_barrier_wait(&step);
#pragma omp target enter data map(to : data)
    pthread_barrier_wait(&step);
#pragma omp target exit data map(release : data)
    CHECK(!omp_target_is_present(data, 0));
  }
  pthread_join(watcher, NULL);
  puts("ok");
}
