/* A library's constructor starts a nowait region and waits for it, while dlopen holds the
   loader's lock. Basis: OpenMP is silent; a user expects no deadlock. */
#include <dlfcn.h>

#include "check.h"

int main(void) {
  alarm(10);
  int started = 0;
#pragma omp target nowait map(from : started) /* the host OpenMP library starts its helper threads */
  started = 1;
#pragma omp taskwait
  CHECK(started);
  void *library = dlopen("./libeager.so", RTLD_NOW);
  CHECK(library && *(int *)dlsym(library, "result") == 1);
  puts("ok");
}
