/* Strided updates with a start in their rows, for which clang 22 does not pass the size of a row. */
#include "check.h"

enum { ROWS = 8, COLUMNS = 10, TWO = 2 };

int main(int argc, char **argv) {
  int a[ROWS][COLUMNS], one = argc - 1, moved = 0;
  memset(a, 1, sizeof a);
#pragma omp target enter data map(to : a)
  memset(a, 0, sizeof a);

  if (!strcmp(argv[1], "interior")) {
#pragma omp target update from(a[1 : 2][1 : 8])
  } else if (!strcmp(argv[1], "column")) {
#pragma omp target update from(a[1 : 2][1 : 1])
#pragma omp target update from(a[1 : 2][2 : 1])
  } else if (!strcmp(argv[1], "literal")) {
#pragma omp target update from(a[1 : 2 : 2][1 : 2])
  } else if (!strcmp(argv[1], "named")) {
#pragma omp target update from(a[1 : 2 : TWO][1 : 2])
  } else {
#pragma omp target update from(a[1 : one : 2][0 : one])
  }

  for (int row = 0; row < ROWS; row++)
    for (int column = 0; column < COLUMNS; column++)
      if (a[row][column] && moved++ == 0) printf("from %d,%d ", row, column);
  printf("%d ok\n", moved);
}
