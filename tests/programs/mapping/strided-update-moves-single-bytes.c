/* Strided updates of one-byte elements are right too, although their records do not show whether
   the compiler counts offsets in elements or in bytes. */
#include "check.h"

int main(void) {
  char line[13] = "abcdefghijkl", grid[4][6] = {"abcde", "fghij", "klmno", "pqrst"};
#pragma omp target data map(to : line, grid)
  {
    memset(line, '.', 12);
    memset(grid, '.', sizeof grid);
#pragma omp target update from(line[2 : 3 : 3])
    CHECK(strcmp(line, "..c..f..i...") == 0);
#pragma omp target update from(grid[0 : 2 : 2][1 : 2 : 2])
    CHECK(memcmp(grid, ".b.d.." "......" ".l.n.." "......", sizeof grid) == 0);
  }
  puts("ok");
}
