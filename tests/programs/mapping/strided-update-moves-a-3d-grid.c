/* An update of a three-dimensional section moves exactly its elements. Only the last dimension has
   both a start and a stride, since clang 22 does not pass enough to place any other that does. */
#include "check.h"

#define EACH                                                                                       \
  for (int x = 0; x < 5; x++)                                                                      \
    for (int y = 0; y < 6; y++)                                                                    \
      for (int z = 0; z < 7; z++)

int main(void) {
  double a[5][6][7];
  EACH a[x][y][z] = 100 * x + 10 * y + z;
#pragma omp target data map(to : a)
  {
    EACH a[x][y][z] = -1;
#pragma omp target update from(a[1 : 2][0 : 2 : 3][1 : 3 : 2])
    EACH {
      int moved = (x == 1 || x == 2) && y % 3 == 0 && z % 2 == 1;
      CHECK(a[x][y][z] == (moved ? 100 * x + 10 * y + z : -1));
    }

    EACH a[x][y][z] = -1;
#pragma omp target update from(a[3 : 2][0 : 3 : 2][0 : 7])
    EACH CHECK(a[x][y][z] == (x >= 3 && y % 2 == 0 ? 100 * x + 10 * y + z : -1));
  }
  puts("ok");
}
