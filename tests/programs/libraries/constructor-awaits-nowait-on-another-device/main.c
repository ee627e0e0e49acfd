/* A constructor waits for a nowait region on device 2, which nothing has used yet, while dlopen
   holds the loader's lock. */
#include <dlfcn.h>

#include "check.h"

int main(void) {
  alarm(10);
  int started = 0;
#pragma omp target nowait map(from : started) /* libomp starts its hidden threads */
  started = 1;
#pragma omp taskwait
  CHECK(started);
  void *library = dlopen("./libeager.so", RTLD_NOW);
  CHECK(library);
  CHECK(*(int *)dlsym(library, "device_seen") == 2 && *(int *)dlsym(library, "mark") == 1);
  puts("ok");
}
