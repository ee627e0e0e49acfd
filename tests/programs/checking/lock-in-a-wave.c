/* Correct OpenMP that an AMD GPU cannot run. With an argument, a second team shares the counter. */
#include <omp.h>
#include <stdio.h>

int main(int count, char **words) {
  int total = 0;
  omp_lock_t lock;
#pragma omp target map(from : lock)
  omp_init_lock(&lock);
#pragma omp target teams distribute parallel for num_teams(count) map(tofrom : total, lock)
  for (int i = 0; i < 1000; i++) {
    omp_set_lock(&lock);
    total++;
    omp_unset_lock(&lock);
  }
  puts(total == 1000 ? "ok" : "wrong");
}
