/* One thread launches on resident data, with a new firstprivate value each time, while another
   unmaps and remaps that data. No launch is lost, repeated or given an earlier value. */
#include <pthread.h>

#include "check.h"

/* The data stays for long enough that the launching thread stops taking the table's lock. */
enum { REMAPS = 300, LAUNCHES_BETWEEN = 20 };
static long totals[2];
static _Atomic long launches;
static _Atomic int stop;

static void *launch(void *unused) {
  while (!stop) {
    long amount = launches + 1;
#pragma omp target map(tofrom : totals) firstprivate(amount)
    {
      totals[0]++;
      totals[1] += amount;
    }
    launches = amount;
  }
  return unused;
}

static void await_launches(long count) {
  for (long goal = launches + count; launches < goal;) sched_yield();
}

int main(void) {
  pthread_t thread;
  CHECK(on_device() && pthread_create(&thread, NULL, launch, NULL) == 0);
  for (int round = 0; round < REMAPS; round++) {
#pragma omp target enter data map(to : totals)
    await_launches(LAUNCHES_BETWEEN);
#pragma omp target exit data map(from : totals)
    await_launches(round % 3);
  }
  stop = 1;
  pthread_join(thread, NULL);
  CHECK(!omp_target_is_present(totals, 0));
  CHECK(totals[0] == launches && totals[1] == launches * (launches + 1) / 2);
  puts("ok");
}
