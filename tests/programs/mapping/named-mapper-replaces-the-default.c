/* A map clause uses the mapper that it names, and its map type narrows the mapper's own. */
#include "check.h"

typedef struct { int *left, *right; } Pair;
#pragma omp declare mapper(Pair p) map(p, p.left[0 : 1], p.right[0 : 1])
#pragma omp declare mapper(left_only : Pair p) map(p.left, p.left[0 : 1])

int main(void) {
  int left = 1, right = 2;
  Pair pair = {&left, &right};
#pragma omp target data map(mapper(left_only), to : pair)
  {
    CHECK(!omp_target_is_present(&right, 0));
#pragma omp target map(mapper(left_only), tofrom : pair)
    *pair.left += 10;
    CHECK(device_copy(&left, 0) == 11);
  }
  CHECK(left == 1 && !omp_target_is_present(&left, 0));
#pragma omp target data map(pair)
  {
    left = right = -1;
#pragma omp target map(pair)
    *pair.right += *pair.left;
  }
  CHECK(left == 1 && right == 3 && pair.left == &left && pair.right == &right);
  puts("ok");
}
