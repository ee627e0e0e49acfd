/* Today's device runtime and the release's, which library.c has, share a device. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 4096 };

char *filled_block(int byte), *filled_by_own_kernel(int byte);
#pragma omp declare target to(filled_block)

int main(void) {
  setbuf(stdout, NULL);
  char *blocks[4] = {filled_by_own_kernel(0)};
#pragma omp target map(tofrom : blocks)
  blocks[1] = memset(malloc(SIZE), 1, SIZE), blocks[2] = filled_block(2);
  blocks[3] = filled_by_own_kernel(3);

  int intact = 0;
#pragma omp target teams distribute parallel for num_teams(2) map(to : blocks) reduction(+ : intact)
  for (int i = 0; i < 4 * SIZE; i++) intact += blocks[i / SIZE][i % SIZE] == i / SIZE;
  puts(intact == 4 * SIZE ? "ok" : "damaged");
}
