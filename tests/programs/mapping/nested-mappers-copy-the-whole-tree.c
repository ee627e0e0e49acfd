/* A mapper that maps structs with a mapper of their own copies every level, and unmaps it after. */
#include "check.h"

typedef struct { int size, *items; } Row;
#pragma omp declare mapper(Row r) map(r, r.items[0 : r.size])
typedef struct { int count; Row *rows; } Table;
#pragma omp declare mapper(Table t) map(t, t.rows[0 : t.count])

int main(void) {
  static int cells[3][4] = {{1}, {2, 3}, {4, 5, 6}};
  static Row rows[3] = {{1, cells[0]}, {2, cells[1]}, {3, cells[2]}};
  Table table = {3, rows};
#pragma omp target data map(table)
  {
    memset(cells, 0, sizeof cells);
#pragma omp target map(table)
    for (int i = 0; i < table.count; i++)
      for (int j = 0; j < table.rows[i].size; j++) table.rows[i].items[j] *= 10;
    CHECK(cells[2][2] == 0);
  }
  static const int expected[3][4] = {{10}, {20, 30}, {40, 50, 60}};
  CHECK(memcmp(cells, expected, sizeof cells) == 0);
  CHECK(table.rows == rows && !omp_target_is_present(&table, 0));
  for (int i = 0; i < 3; i++) {
    CHECK(rows[i].items == cells[i]);
    CHECK(!omp_target_is_present(&rows[i], 0) && !omp_target_is_present(cells[i], 0));
  }
  puts("ok");
}
