/* target update moves what the mapper lists, in each direction, and keeps both sides' pointers. */
#include "check.h"

typedef struct { int size, *items; } List;
#pragma omp declare mapper(List l) map(l, l.items[0 : l.size])
#pragma omp declare mapper(head : List l) map(l.items[0 : 1])

int main(void) {
  int items[3] = {1, 2, 3};
  List list = {3, items};
#pragma omp target enter data map(to : list)
  items[0] = 10, items[2] = 30;
#pragma omp target update to(list)
  items[0] = items[1] = items[2] = -1;
#pragma omp target map(list)
  for (int i = 0; i < list.size; i++) list.items[i] += 100;
#pragma omp target update from(mapper(head) : list)
  CHECK(items[0] == 110 && items[1] == -1 && items[2] == -1);
#pragma omp target update from(list)
  CHECK(items[1] == 102 && items[2] == 130 && list.items == items);
#pragma omp target exit data map(release : list)
  CHECK(!omp_target_is_present(&list, 0) && !omp_target_is_present(items, 0));
  puts("ok");
}
