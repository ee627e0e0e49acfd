/* PTR_AND_OBJ items, in the form that clang 19 emits for root.leaf->items[1:2], attach both levels,
   and leave the host's pointers as they were. */
#include "abi.h"
#include "check.h"

struct leaf { int *items; };
struct root { int sum; struct leaf *leaf; };

int main(void) {
  int items[3] = {1, 20, 300};
  struct leaf leaf = {items};
  struct root root = {4000, &leaf};
  void *bases[] = {&root, &root, &root.leaf, &leaf.items};
  void *begins[] = {&root, &root, &leaf, &items[1]};
  int64_t sizes[] = {sizeof root, sizeof root, sizeof leaf, 2 * sizeof(int)};
  int64_t both = MAP_TO | MAP_FROM, member = MAP_MEMBER_OF(0);
  int64_t types[] = {0, member | both, member | MAP_PTR_AND_OBJ | both, MAP_PTR_AND_OBJ | both};

  __tgt_target_data_begin(0, 4, bases, begins, sizes, types);
  CHECK(!omp_target_is_present(&items[0], 0));
  root.sum = items[1] = items[2] = -1;
#pragma omp target
  root.sum += root.leaf->items[1] + root.leaf->items[2]++;
  CHECK(root.sum == -1 && items[2] == -1);
  __tgt_target_data_end(0, 4, bases, begins, sizes, types);

  CHECK(root.sum == 4320 && items[0] == 1 && items[1] == 20 && items[2] == 301);
  CHECK(root.leaf == &leaf && leaf.items == items);
  CHECK(!omp_target_is_present(&root, 0) && !omp_target_is_present(&leaf, 0));
  CHECK(!omp_target_is_present(&items[1], 0));
  puts("ok");
}
