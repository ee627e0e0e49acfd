/* A team that asks for fewer threads than a warp gets them, in generic mode too. Its serial part may call
   memset, and pass through a critical region. */
#include "check.h"

int main(int argc, char **argv) {
  int team = 0, sizes[3], got[3][20], passes = 4 + argc, entries = 0;
#pragma omp target parallel num_threads(24) map(team)
#pragma omp critical
  team++;
  CHECK(team == 24);

#pragma omp target teams distribute map(from : sizes)
  for (int zone = 0; zone < 3; zone++) {
    if (passes < 0) printf("a call like this keeps the kernel generic\n");
#pragma omp parallel num_threads(24)
#pragma omp single
    sizes[zone] = omp_get_num_threads();
  }
  CHECK(sizes[0] == 24 && sizes[2] == 24);

#pragma omp target teams distribute thread_limit(64) map(from : got)
  for (int zone = 0; zone < 3; zone++) {
    int tally[20];
    memset(tally, 0, sizeof tally);
    for (int pass = 0; pass < passes; pass++) {
#pragma omp parallel for
      for (int i = 0; i < 20; i++) tally[i] += zone;
    }
    for (int i = 0; i < 20; i++) got[zone][i] = tally[i];
  }
  CHECK(got[2][19] == 10 && got[1][0] == 5);

#pragma omp target teams distribute num_teams(2) map(entries)
  for (int i = 0; i < 4; i++) {
#pragma omp critical
    {
#pragma omp atomic
      entries++;
    }
  }
  CHECK(entries == 4);
  puts("ok");
}
