/* speed SCENARIO [TIMES]: prints the nanoseconds of one operation on remote devices, and checks its result. */
#include "check.h"

enum { SMALL = 16, BULK = 64 << 20 };

static double a[SMALL], b[SMALL], c[SMALL], d[SMALL], e[SMALL], f[SMALL], g[SMALL], h[SMALL];
static char *bulk;

static void resident(void) {
#pragma omp target map(alloc : a)
  a[0]++;
}

static void arrays(void) {
#pragma omp target map(tofrom : a, b, c, d, e, f, g, h)
  a[0]++, b[0]++, c[0]++, d[0]++, e[0]++, f[0]++, g[0]++, h[0]++;
}

static void there_and_back(void) {
#pragma omp target update to(bulk[0 : BULK])
#pragma omp target update from(bulk[0 : BULK])
}

static void nap_on(int devices) {
  int ran[128] = {0};
  for (int device = 0; device < devices; device++) {
#pragma omp target nowait device(device) map(from : ran[device : 1])
    ran[device] = usleep(200000) == 0 && omp_get_device_num() == device;
  }
#pragma omp taskwait
  for (int device = 0; device < devices; device++) CHECK(ran[device]);
}

static void nap_on_one(void) { nap_on(1); }
static void nap_on_all(void) { nap_on(omp_get_num_devices()); }

/* Repeats the operation so many times, or else for a fifth of a second. Gives how often it has run. */
static long measure(void (*operation)(void), long times) {
  long done = 0;
  operation();
  double began = omp_get_wtime();
  for (; times ? done < times : omp_get_wtime() - began < 0.2; done++) operation();
  printf("%.0f\n", (omp_get_wtime() - began) / done * 1e9);
  return done + 1;
}

int main(int count, char **arguments) {
  const char *scenario = arguments[1];
  long times = count > 2 ? atol(arguments[2]) : 0;
  CHECK(on_device());

  if (!strcmp(scenario, "resident")) {
#pragma omp target data map(tofrom : a)
    times = measure(resident, times);
    CHECK(a[0] == times);
  } else if (!strcmp(scenario, "arrays")) {
    times = measure(arrays, times);
    CHECK(a[0] == times && h[0] == times);
  } else if (!strcmp(scenario, "bulk")) {
    bulk = memset(malloc(BULK), 1, BULK);
#pragma omp target data map(alloc : bulk[0 : BULK])
    {
      measure(there_and_back, times);
      bulk[BULK - 1] = 0;
#pragma omp target update from(bulk[0 : BULK])
    }
    CHECK(bulk[BULK - 1] == 1);
  } else {
    CHECK(!strcmp(scenario, "naps"));
    measure(nap_on_one, 1);
    measure(nap_on_all, 1);
  }
}
