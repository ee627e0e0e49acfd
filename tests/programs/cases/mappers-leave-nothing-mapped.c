/* Structs mapped through user-defined mappers, alone and in arrays, are copied as the mapper says,
   and nothing of them is present after the region. Basis: OpenMP, declare mapper and the map
   clause (a construct takes away the counts that it added). */
#include "check.h"

typedef struct { int size, *items; } List;
#pragma omp declare mapper(List l) map(to : l.size) map(tofrom : l.items[0 : l.size])
typedef struct { int in, unused, out; } Cell;
#pragma omp declare mapper(Cell c) map(to : c.in) map(from : c.out)

static int leftovers(void *start, size_t size) {
  int present = 0;
  for (size_t i = 0; i < size; i += 4) present += omp_target_is_present((char *)start + i, 0);
  return present;
}

int main(void) {
  static int numbers[6][2];
  static List one = {2, numbers[5]}, many[5];
  static Cell cells[6];
#pragma omp target map(one)
  one.items[1] = 9, one.size = 0;
  CHECK(numbers[5][1] == 9 && one.size == 2 && one.items == numbers[5]);
  CHECK(leftovers(&one, sizeof one) == 0);
  for (int i = 0; i < 5; i++) many[i] = (List){2, numbers[i]};
#pragma omp target map(many)
  for (int i = 0; i < 5; i++) many[i].items[0] = i + many[i].size, many[i].size = 0;
  for (int i = 0; i < 5; i++) CHECK(numbers[i][0] == i + 2 && many[i].size == 2);
  CHECK(leftovers(many, sizeof many) == 0 && leftovers(numbers, sizeof numbers) == 0);
  for (int i = 0; i < 6; i++) cells[i].in = i;
#pragma omp target map(cells)
  for (int i = 0; i < 6; i++) cells[i].out = ++cells[i].in;
  for (int i = 0; i < 6; i++) CHECK(cells[i].in == i && cells[i].out == i + 1);
  CHECK(leftovers(cells, sizeof cells) == 0);
  puts("ok");
}
