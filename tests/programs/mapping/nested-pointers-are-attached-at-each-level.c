/* Pointers are attached through two levels of structs and in an array of pointers. */
#include "check.h"

struct leaf { int scale, *items; };
struct root { int sum; struct leaf *leaf; };

int main(void) {
  int items[2] = {3, 4};
  struct leaf leaf = {10, items};
  struct root root = {0, &leaf};
#pragma omp target enter data map(to : root, root.leaf[0 : 1])
#pragma omp target enter data map(to : root.leaf->items[0 : 2])
  leaf.scale = items[0] = items[1] = -1;
#pragma omp target
  root.sum = root.leaf->scale++ * (root.leaf->items[0] + root.leaf->items[1]++);
#pragma omp target exit data map(from : root.leaf->items[0 : 2])
#pragma omp target exit data map(from : root, root.leaf[0 : 1])
  CHECK(root.sum == 70 && leaf.scale == 11 && items[0] == 3 && items[1] == 5);
  CHECK(root.leaf == &leaf && leaf.items == items);
  CHECK(!omp_target_is_present(&leaf, 0) && !omp_target_is_present(items, 0));

  int cells[3][2] = {{1}, {20}, {300}}, *rows[3] = {cells[2], cells[0], cells[1]}, sum = 0;
#pragma omp target enter data map(to : rows)
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(to : rows[i][0 : 1])
    rows[i][0] = -1;
  }
#pragma omp target map(from : sum)
  sum = rows[0][0] + 2 * rows[1][0] + 3 * rows[2][0];
#pragma omp target exit data map(from : rows)
  CHECK(sum == 362 && rows[0] == cells[2] && rows[2] == cells[1]);
  puts("ok");
}
