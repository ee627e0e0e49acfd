/* An error directive that is fatal stops the program with its message, and a warning does not. */
#include "check.h"

static void reach(long is_fatal) {
  CHECK(on_device());
#pragma omp target
  if (is_fatal) {
#pragma omp error at(execution) severity(fatal) message("out of range")
  } else {
#pragma omp error at(execution) severity(warning) message("nearly out of range")
  }
}

int main(void) {
  CHECK(in_child(reach, 0) == 0);
  CHECK(stopped_cleanly(in_child(reach, 1)) && strstr(said, ": out of range"));
  puts("ok");
}
