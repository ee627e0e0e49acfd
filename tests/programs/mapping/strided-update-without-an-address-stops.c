/* In some lists clang does not say where a strided section is. The update stops, and says what to
   do, where a guess would overwrite other data. */
#include "check.h"

static struct { int first, left[8], right[8], *outside, last; } s;

static void update(long form) {
  int outside[8] = {0};
  s.outside = outside;
#pragma omp target enter data map(to : s, outside)
  if (form == 0) {
#pragma omp target update from(s.first, s.left[1 : 3 : 2], s.last)
  } else if (form == 1) {
#pragma omp target update from(s.right[0 : 2 : 2], s.left[1 : 3 : 2])
  } else {
#pragma omp target update from(s.first, s.outside[1 : 3 : 2])
  }
}

int main(void) {
  const char *names[] = {"s.left[1:3:2]", "s.right[0:2:2]", "s.outside[1:3:2]"};
  for (long form = 0; form < 3; form++) {
    CHECK(stopped_cleanly(in_child(update, form)));
    CHECK(strstr(said, names[form]) && strstr(said, "a target update directive of its own"));
  }
  puts("ok");
}
