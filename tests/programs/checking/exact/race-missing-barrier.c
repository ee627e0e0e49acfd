// A team reverses a row through a shared tile, and reads it before all threads have filled it.
#include <omp.h>
#include <stdio.h>

int main(void) {
  enum { ROWS = 2, WIDTH = 64 };
  int grid[ROWS][WIDTH];
  for (int i = 0; i < ROWS * WIDTH; i++) grid[i / WIDTH][i % WIDTH] = i;
#pragma omp target teams distribute num_teams(ROWS) thread_limit(128) map(tofrom: grid)
  for (int row = 0; row < ROWS; row++) {
    int tile[WIDTH];
#pragma omp parallel num_threads(4)
    {
      int me = omp_get_thread_num(), threads = omp_get_num_threads();
      for (int x = me; x < WIDTH; x += threads) tile[x] = grid[row][x];
#ifdef FIXED
#pragma omp barrier
#endif
      for (int x = me; x < WIDTH; x += threads)
        grid[row][x] = tile[WIDTH - 1 - x]; // @race tile
    }
  }
  int bad = 0;
  for (int x = 0; x < WIDTH; x++) bad |= grid[0][x] != WIDTH - 1 - x;
  puts(bad ? "wrong" : "ok");
  return bad;
}
