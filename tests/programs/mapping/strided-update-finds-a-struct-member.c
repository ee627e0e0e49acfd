/* A strided update of an array inside a struct moves its elements and nothing else, whether it is
   alone in the directive, or the lowest or highest of the members named. */
#include "check.h"

struct inner { int tag, values[8]; };
struct outer { int first, row[10], grid[6][6]; struct inner inner; int last; };
enum { WORDS = sizeof(struct outer) / sizeof(int) };

static struct outer s;

/* Checks that exactly these words came back from the device, and clears them again. */
#define CAME_BACK(...) came_back((int *[]){__VA_ARGS__, NULL})
static void came_back(int **moved) {
  static const struct outer zeros;
  for (; *moved; moved++) {
    CHECK(**moved == 1 + (*moved - (int *)&s));
    **moved = 0;
  }
  CHECK(memcmp(&s, &zeros, sizeof s) == 0);
}

int main(void) {
  struct outer *pointer = &s;
  for (int i = 0; i < WORDS; i++)
    ((int *)&s)[i] = 1 + i;
#pragma omp target enter data map(to : s)
  memset(&s, 0, sizeof s);

#pragma omp target update from(s.row[1 : 3 : 2])
  CAME_BACK(&s.row[1], &s.row[3], &s.row[5]);
#pragma omp target update from(pointer->inner.values[2 : 2 : 5])
  CAME_BACK(&s.inner.values[2], &s.inner.values[7]);
#pragma omp target update from(s.grid[1 : 2 : 3][2 : 2 : 2])
  CAME_BACK(&s.grid[1][2], &s.grid[1][4], &s.grid[4][2], &s.grid[4][4]);
#pragma omp target update from(s.first, s.row[3 : 2 : 4])
  CAME_BACK(&s.first, &s.row[3], &s.row[7]);
#pragma omp target update from(s.last, s.row[0 : 2 : 9])
  CAME_BACK(&s.last, &s.row[0], &s.row[9]);

  s.row[2] = s.row[3] = s.row[4] = -1;
#pragma omp target update to(s.row[2 : 2 : 2])
  for (int i = 0; i < WORDS; i++) {
    int *word = (int *)&s + i;
    CHECK(device_copy(word, 0) == (word == &s.row[2] || word == &s.row[4] ? -1 : 1 + i));
  }
  puts("ok");
}
