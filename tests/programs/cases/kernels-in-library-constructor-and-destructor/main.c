/* A library runs a kernel in its constructor, inside dlopen, and another in its destructor,
   inside dlclose. The first is the first use of the device in the process.
   Basis: OpenMP is silent on loading; a user expects target regions to work there too. */
#include <dlfcn.h>

#include "check.h"

int main(void) {
  int seen_at_unload = 0;
  void *lib = dlopen("./libguard.so", RTLD_NOW);
  CHECK(lib);
  CHECK(*(int *)dlsym(lib, "seen_at_load") == 2);
  *(int **)dlsym(lib, "seen_at_unload") = &seen_at_unload;
  CHECK(dlclose(lib) == 0);
  CHECK(seen_at_unload == 3);
  CHECK(on_device());
  puts("ok");
}
