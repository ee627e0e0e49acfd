/* A program without unified_shared_memory opens a library that requires it. Either it is stopped
   with a message naming the clause, or its own maps go on making copies; they never silently stop.
   Basis: OpenMP forbids the mix; a user needs to be told, or not to be affected. */
#include <dlfcn.h>

#include "check.h"

static void mix(long unused) {
  int value = 8;
  CHECK(on_device());
  void *lib = dlopen("./libshared.so", RTLD_NOW);
  CHECK(lib);
  CHECK(((int (*)(int *))dlsym(lib, "read_through"))(&value) == 8);
  CHECK(on_device());
}

int main(void) {
  int status = in_child(mix, 0);
  CHECK(status == 0 || (stopped_cleanly(status) && strstr(said, "unified_shared_memory")));
  puts("ok");
}
