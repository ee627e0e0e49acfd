/* One launch of each shape, for comparing grids and launch records. Nothing is checked, so none need run. */
#include <stdlib.h>

static void loop(long trips) {
#pragma omp target teams distribute parallel for
  for (long i = 0; i < trips; i++) __asm__ volatile("");
}

static void rows(int trips) {
#pragma omp target teams distribute
  for (int row = 0; row < trips; row++) {
#pragma omp parallel
    __asm__ volatile("");
  }
}

static void clauses(int trips, int count) {
#pragma omp target teams distribute parallel for thread_limit(count)
  for (int i = 0; i < trips; i++) __asm__ volatile("");
#pragma omp target teams distribute parallel for num_teams(count)
  for (int i = 0; i < trips; i++) __asm__ volatile("");
#pragma omp target teams thread_limit(count)
  __asm__ volatile("");
#pragma omp target parallel
  __asm__ volatile("");
#pragma omp target
  __asm__ volatile("");
}

static void reduce(int trips) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < trips; i++) sum += i;
}

int main(int count, char **words) {
  for (int i = 1; i < count; i++) {
    int trips = atoi(words[i]);
    loop(trips), rows(trips), clauses(trips, 96), reduce(trips);
  }
}
