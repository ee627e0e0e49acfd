/* Device functions reach a link variable through whichever mapping it has now, a section too. */
#include "check.h"

int table[8] = {0, 10, 20, 30, 40, 50, 60, 70};
#pragma omp declare target link(table)

#pragma omp begin declare target
static int take(int i) { return table[i]++; }
#pragma omp end declare target

int main(void) {
  static int filler[8];
  int seen = 0;
#pragma omp target map(tofrom : table) map(from : seen)
  seen = take(1);
  CHECK(seen == 10 && table[1] == 11 && !omp_target_is_present(table, 0));

#pragma omp target enter data map(to : filler) /* may take the freed device block */
#pragma omp target enter data map(to : table[4 : 2])
  table[5] = -1;
#pragma omp target map(from : seen)
  seen = take(5);
  CHECK(seen == 50 && table[5] == -1 && !omp_target_is_present(table, 0));
#pragma omp target update from(table[5 : 1])
  CHECK(table[5] == 51);
#pragma omp target exit data map(release : table[4 : 2])
  CHECK(!omp_target_is_present(&table[4], 0));
  puts("ok");
}
