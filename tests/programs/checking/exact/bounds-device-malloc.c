// A kernel allocates a list for each cell, and forgets the slot for its end marker.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  enum { CELLS = 16 };
  int count[CELLS], length[CELLS];
  for (int c = 0; c < CELLS; c++) count[c] = 5;
#pragma omp target teams distribute parallel for map(to: count) map(from: length)
  for (int c = 0; c < CELLS; c++) {
#ifdef FIXED
    int *list = malloc((count[c] + 1) * sizeof *list);
#else
    int *list = malloc(count[c] * sizeof *list);
#endif
    for (int k = 0; k < count[c]; k++) list[k] = c + k;
    list[count[c]] = -1; // @out-of-bounds
    int seen = 0;
    while (list[seen] >= 0) seen++;
    length[c] = seen;
    free(list);
  }
  int bad = length[0] != 5 || length[CELLS - 1] != 5;
  puts(bad ? "wrong" : "ok");
  return bad;
}
