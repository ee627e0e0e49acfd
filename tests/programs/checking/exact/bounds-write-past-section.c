// A matrix of n rows has n + 1 row offsets, and only n are mapped.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int rows = 300;
  int *offsets = calloc(rows + 1, sizeof *offsets);
#ifdef FIXED
#pragma omp target teams distribute parallel for map(from: offsets[0:rows + 1])
#else
#pragma omp target teams distribute parallel for map(from: offsets[0:rows])
#endif
  for (int row = 0; row <= rows; row++)
    offsets[row] = 3 * row; // @out-of-bounds offsets
  int bad = offsets[rows] != 3 * rows;
  free(offsets);
  puts(bad ? "wrong" : "ok");
  return bad;
}
