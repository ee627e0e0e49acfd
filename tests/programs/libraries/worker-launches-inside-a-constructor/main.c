/* A worker of a parallel region in a constructor makes the first launches on two devices, while the
   thread that waits for it holds the loader's lock. */
#include <dlfcn.h>

#include "check.h"

int main(void) {
  alarm(10);
  void *library = dlopen("./libeager.so", RTLD_NOW);
  CHECK(library && *(int *)dlsym(library, "devices_reached") == 2);
  CHECK(on_device());
  puts("ok");
}
