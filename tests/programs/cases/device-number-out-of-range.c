/* With offloading mandatory, a construct on a device that does not exist stops the program, and
   the message gives the number. Basis: OpenMP, target-offload-var (runtime error termination);
   the content of the message is what a user needs. */
#include "check.h"

static void use_missing_device(long how) {
  int x = 0, missing = 7341;
  CHECK(on_device());
  if (how == 0) {
#pragma omp target device(missing) map(x)
    x++;
  } else if (how == 1) {
#pragma omp target enter data device(missing) map(to : x)
  } else if (how == 2) {
#pragma omp target update device(missing) to(x)
  } else {
    omp_set_default_device(missing);
#pragma omp target map(x)
    x++;
  }
}

int main(void) {
  for (long how = 0; how < 4; how++) {
    CHECK(stopped_cleanly(in_child(use_missing_device, how)));
    CHECK(strstr(said, "7341") && strstr(said, "device"));
  }
  puts("ok");
}
