/* Closing a library removes its declare target variables from the device. Opening it again gives
   new ones with their initial values, and target update reaches those. Basis: OpenMP is silent
   on dlclose; a user expects the device copy to live as long as the host copy. */
#include <dlfcn.h>

#include "check.h"

int main(void) {
  CHECK(on_device());
  void *last = NULL;
  for (int round = 0; round < 3; round++) {
    void *lib = dlopen("./libtally.so", RTLD_NOW);
    CHECK(lib);
    int tally = ((int (*)(void))dlsym(lib, "bump"))();
    fprintf(stderr, "round %d: tally %d\n", round, tally);
    CHECK(tally == 41);
    last = dlsym(lib, "tally");
    CHECK(omp_target_is_present(last, 0));
    CHECK(dlclose(lib) == 0);
  }
  CHECK(!omp_target_is_present(last, 0));
  puts("ok");
}
