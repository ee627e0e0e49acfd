/* Opens and closes a library. Each has one entry, which plugins know it by. */
#include <dlfcn.h>
#include <stdio.h>

#pragma omp declare target
int resident = 0;
#pragma omp end declare target

int main(void) {
  void *module = dlopen("./libmodule.so", RTLD_NOW);
  if (!module || dlclose(module) != 0) return 1;
  puts("ok");
}
