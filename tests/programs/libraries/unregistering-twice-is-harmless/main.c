/* Unregistering a library twice, or one that was never registered, disturbs neither the program's
   own image nor the library's next life. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "abi.h"
#include "check.h"

static int intercepted;

/* Takes the place of the runtime's function for every module, and calls it twice. */
void __tgt_unregister_lib(struct descriptor *library) {
  void (*unregister)(struct descriptor *) = dlsym(RTLD_NEXT, "__tgt_unregister_lib");
  CHECK(unregister);
  unregister(library);
  unregister(library);
  intercepted++;
}

int main(void) {
  struct descriptor stranger = {0, NULL, NULL, NULL};
  CHECK(on_device());
  for (int round = 1; round <= 3; round++) {
    void *library = dlopen("./libtally.so", RTLD_NOW);
    CHECK(library && ((int (*)(void))dlsym(library, "bump"))() == 41);
    CHECK(dlclose(library) == 0 && intercepted == round);
    CHECK(on_device());
  }
  __tgt_unregister_lib(&stranger);
  CHECK(on_device());
  puts("ok");
}
