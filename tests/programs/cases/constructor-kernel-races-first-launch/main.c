/* One thread is inside dlopen, in a constructor that launches a kernel, while another thread
   makes the program's first launch. Both finish, although the first holds the loader's lock.
   Basis: OpenMP is silent; a user expects no deadlock. */
#include <dlfcn.h>
#include <pthread.h>

#include "check.h"

_Atomic int inside_dlopen;

static void *open_library(void *unused) {
  void *lib = dlopen("./libslow.so", RTLD_NOW);
  CHECK(lib);
  CHECK(*(int *)dlsym(lib, "result") == 1);
  return unused;
}

int main(void) {
  alarm(10);
  CHECK(omp_get_max_threads() > 0); /* the host OpenMP library has started */
  pthread_t opener;
  CHECK(pthread_create(&opener, NULL, open_library, NULL) == 0);
  while (!inside_dlopen) usleep(1000);
  CHECK(on_device());
  pthread_join(opener, NULL);
  puts("ok");
}
