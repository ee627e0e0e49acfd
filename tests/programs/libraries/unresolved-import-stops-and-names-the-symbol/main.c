/* A kernel calls a function that its library, which has device code, built only for the host. The
   program stops and names the function, rather than run the host's version. */
#include <dlfcn.h>

#include "check.h"

int doubled(int n);

static void call_importer(long unused) {
  CHECK(doubled(4) == 8);
  void *importer = dlopen("./libimporter.so", RTLD_NOW);
  CHECK(importer);
  ((int (*)(int))dlsym(importer, "checkout"))(10);
}

int main(void) {
  CHECK(stopped_cleanly(in_child(call_importer, 0)));
  CHECK(strstr(said, "host_only_discount"));
  CHECK(!strstr(said, "symbol lookup error")); /* the loader's words, not the runtime's */
  puts("ok");
}
