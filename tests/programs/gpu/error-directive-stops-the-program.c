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

/* A GPU cannot be used in the child of a fork, so the child starts the program again. */
static void afresh(long choice) { execl("/proc/self/exe", "main", (char[]){'0' + choice, 0}, NULL); }

int main(int count, char **words) {
  if (count > 1) return reach(atol(words[1])), 0;
  CHECK(in_child(afresh, 0) == 0);
  CHECK(stopped_cleanly(in_child(afresh, 1)) && strstr(said, ": out of range"));
  puts("ok");
}
