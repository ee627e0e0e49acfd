/* A failed present check, a section that outgrows its mapping and a section too big to allocate
   each stop the program with a message that names the variable and the source file.
   Basis: OpenMP requires the first stop; the others and the wording are what a user needs. */
#include "check.h"

static double pressure[64];

static void map_wrongly(long how) {
  CHECK(on_device());
  if (how == 0) {
#pragma omp target map(present, to : pressure)
    pressure[0] = 1;
  } else if (how == 1) {
#pragma omp target enter data map(to : pressure[0 : 16])
#pragma omp target enter data map(to : pressure[8 : 32])
  } else {
    double *pressure_grid = (double *)(1L << 50); /* never read: the map type is alloc */
#pragma omp target enter data map(alloc : pressure_grid[0 : 1L << 47])
  }
}

int main(void) {
  int unnamed = 0;
  for (long how = 0; how < 3; how++) {
    CHECK(stopped_cleanly(in_child(map_wrongly, how)));
    CHECK(strstr(said, __FILE_NAME__));
    unnamed += !strstr(said, "pressure");
  }
  CHECK(unnamed == 0);
  puts("ok");
}
