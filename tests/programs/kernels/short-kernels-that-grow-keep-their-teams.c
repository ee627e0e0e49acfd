/* A short kernel comes to run on one thread, and goes back to several when it grows. Its teams stay the same. */
#include "check.h"

int main(void) {
  for (int launch = 0; launch < 400; launch++) {
    long n = launch % 100 == 99 ? 200000 : 3, sum = 0, teams = 0;
#pragma omp target teams num_teams(20) reduction(+ : sum, teams)
    {
      teams += 1L << omp_get_team_num();
#pragma omp distribute parallel for reduction(+ : sum)
      for (long i = 0; i < n; i++) sum += i % 7 + 1;
    }
    CHECK(teams == (1 << 20) - 1 && sum == n / 7 * 28 + n % 7 * (n % 7 + 1) / 2);
  }
  CHECK(on_device());
  puts("ok");
}
