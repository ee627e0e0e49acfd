/* After the only image is unregistered, the devices keep their numbers and their data, and routines
   and data constructs go on working. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "abi.h"
#include "check.h"

static struct descriptor *own;

/* Takes the place of the runtime's function, to learn the program's descriptor. */
void __tgt_register_lib(struct descriptor *library) {
  own = library;
  ((void (*)(struct descriptor *))dlsym(RTLD_NEXT, "__tgt_register_lib"))(library);
}

int main(void) {
  int kept = 1, late = 30;
#pragma omp target enter data map(to : kept)
#pragma omp target map(kept)
  kept++;
  CHECK(own);
  __tgt_unregister_lib(own);

  CHECK(omp_get_num_devices() == 4 && kept == 1 && device_copy(&kept, 0) == 2);
#pragma omp target exit data map(from : kept)
  CHECK(kept == 2);
#pragma omp target data map(to : late) device(1)
  CHECK(device_copy(&late, 1) == 30);
  void *block = omp_target_alloc(64, 2);
  CHECK(block);
  omp_target_free(block, 2);
  puts("ok");
}
