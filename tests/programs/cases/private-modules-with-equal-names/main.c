/* Two modules opened with RTLD_LOCAL, as an interpreter opens extensions, use the same names
   for a device function and a device variable. Each keeps its own, on the device as on the host.
   Basis: OpenMP is silent; a user expects the host's symbol scopes. */
#include <dlfcn.h>

#include "check.h"

int main(void) {
  void *a = dlopen("./libfirst.so", RTLD_NOW | RTLD_LOCAL);
  CHECK(a);
  int (*first)(void) = dlsym(a, "run");
  CHECK(first() == 101);
  void *b = dlopen("./libsecond.so", RTLD_NOW | RTLD_LOCAL);
  CHECK(b);
  int (*second)(void) = dlsym(b, "run");
  CHECK(second() == 210);
  CHECK(first() == 102);
  CHECK(second() == 220);
  CHECK(*(int *)dlsym(a, "state") == -1 && *(int *)dlsym(b, "state") == -2);
  puts("ok");
}
