/* A section whose lengths are variables moves exactly its elements, from none of them to all.
   Sections that start with [0:1] are included, since clang describes an element in the same way. */
#include "check.h"

enum { SIDE = 5, ALL = SIDE * SIDE * SIDE };
#define IN(index, start, length) ((index) >= (start) && (index) < (start) + (length))

/* Clears the host's array, runs the directive, and checks which elements came back. */
#define EXPECT(type, directive, is_moved)                                                          \
  do {                                                                                             \
    type a[SIDE][SIDE][SIDE], (*plane)[SIDE] = a[0], *flat = a[0][0];                              \
    (void)plane;                                                                                   \
    for (int at = 0; at < ALL; at++)                                                               \
      flat[at] = 1 + at;                                                                           \
    _Pragma("omp target data map(to : a)") {                                                       \
      memset(a, 0, sizeof a);                                                                      \
      _Pragma(directive)                                                                           \
    }                                                                                              \
    for (int at = 0; at < ALL; at++) {                                                             \
      int i = at / SIDE / SIDE, j = at / SIDE % SIDE, k = at % SIDE;                               \
      (void)i, (void)j, (void)k;                                                                   \
      CHECK(flat[at] == ((is_moved) ? 1 + at : 0));                                                \
    }                                                                                              \
  } while (0)

#define EXPECT_FLAT_AND_PLANE(type)                                                                \
  EXPECT(type, "omp target update from(flat[1 : n : 2])", at % 2 == 1 && at / 2 < n);              \
  EXPECT(type, "omp target update from(plane[1 : m : 2][0 : n])",                                  \
         i == 0 && j % 2 == 1 && j / 2 < m && k < n);                                              \
  EXPECT(type, "omp target update from(plane[1 : n / 2 + m][0 : 1])",                              \
         i == 0 && IN(j, 1, n / 2 + m) && k == 0)

int main(void) {
  for (int m = 0; m <= 2; m++)
    for (int n = 0; n <= SIDE; n++) {
      EXPECT_FLAT_AND_PLANE(char);
      EXPECT_FLAT_AND_PLANE(short);
      EXPECT_FLAT_AND_PLANE(int);
      EXPECT_FLAT_AND_PLANE(double);
      EXPECT(int, "omp target update from(a[1 : m][0 : 1][0 : n])", IN(i, 1, m) && j == 0 && k < n);
    }
  puts("ok");
}
