/* Eight threads map one counter tofrom and increment it atomically, so its mapping is made and
   removed under contention. No increment is lost, and a table mapped with it is never seen half
   copied. Basis: OpenMP, map clause (the steps on entry and on exit are atomic). */
#include "check.h"

enum { ROUNDS = 10000, WORDS = 2048 };
static int table[WORDS];

int main(void) {
  CHECK(on_device());
  long counter = 0;
  for (int i = 0; i < WORDS; i++) table[i] = i + 1;
#pragma omp parallel for num_threads(8) schedule(static, 1)
  for (int round = 0; round < 8 * ROUNDS; round++) {
#pragma omp target map(tofrom : counter) map(to : table)
    {
      int intact = table[0] == 1 && table[WORDS - 1] == WORDS;
#pragma omp atomic
      counter += intact;
    }
  }
  fprintf(stderr, "counter %ld\n", counter);
  CHECK(counter == 8 * ROUNDS);
  CHECK(!omp_target_is_present(&counter, 0) && !omp_target_is_present(table, 0));
  puts("ok");
}
