/* A map that overlaps a mapping without lying inside it stops the program, and the message names
   the new variable and the one that it conflicts with. */
#include "check.h"

static const struct { int start, length; } sections[] = {{12, 8}, {4, 8}, {0, 32}, {8, 9}};

static void overlap(long i) {
  static int storage[32];
  int *resident = storage, *newcomer = storage;
#pragma omp target enter data map(to : resident[8 : 8])
#pragma omp target enter data map(to : newcomer[sections[i].start : sections[i].length])
}

int main(void) {
  for (long i = 0; i < 4; i++) {
    CHECK(stopped_cleanly(in_child(overlap, i)));
    CHECK(strstr(said, "newcomer") && strstr(said, "resident"));
  }
  puts("ok");
}
