/* A library is opened, used and closed while a nowait kernel of another library is running on
   the same CPU device. Closing neither waits for that kernel nor disturbs it.
   Basis: OpenMP is silent on dlclose; a user expects unrelated libraries to be independent. */
#include <dlfcn.h>

#include "check.h"

void start(int *gate);
int finish(void);

int main(void) {
  alarm(15);
  int host = omp_get_initial_device(), flags[2] = {0, 0}, one = 1;
  int *gate = omp_target_alloc(sizeof flags, 0);
  CHECK(gate && omp_target_memcpy(gate, flags, sizeof flags, 0, 0, 0, host) == 0);
  start(gate);
  while (!flags[0]) {
    usleep(1000);
    CHECK(omp_target_memcpy(flags, gate, sizeof(int), 0, 0, host, 0) == 0);
  }
  for (int i = 0; i < 20; i++) {
    void *lib = dlopen("./libgo.so", RTLD_NOW);
    CHECK(lib);
    CHECK(((int (*)(int))dlsym(lib, "work"))(i) == i + 1);
    CHECK(dlclose(lib) == 0);
  }
  CHECK(omp_target_memcpy(gate, &one, sizeof one, sizeof(int), 0, 0, host) == 0);
  CHECK(finish() == 3);
  omp_target_free(gate, 0);
  puts("ok");
}
