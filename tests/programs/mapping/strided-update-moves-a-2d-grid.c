/* An update of a two-dimensional section moves exactly its elements: a block, or a strided grid.
   The rows have a start or a stride, never both, for then clang 22 does not pass the row size. */
#include "check.h"

enum { ROWS = 6, COLUMNS = 9 };
#define EACH                                                                                       \
  for (int r = 0; r < ROWS; r++)                                                                   \
    for (int c = 0; c < COLUMNS; c++)

int main(void) {
  int a[ROWS][COLUMNS];
  EACH a[r][c] = 10 * r + c;
#pragma omp target data map(to : a)
  {
    EACH a[r][c] = -1;
#pragma omp target update from(a[1 : 2][3 : 4])
    EACH CHECK(a[r][c] == (r >= 1 && r < 3 && c >= 3 && c < 7 ? 10 * r + c : -1));

    EACH a[r][c] = -1;
#pragma omp target update to(a[0 : 2 : 3][2 : 3 : 3])
    EACH CHECK(device_copy(&a[r][c], 0) == ((r == 0 || r == 3) && c % 3 == 2 ? -1 : 10 * r + c));
  }
  puts("ok");
}
