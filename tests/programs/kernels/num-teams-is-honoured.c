/* num_teams(8) gets eight teams, each with its own number, however few cores the host has. */
#include "check.h"

int main(void) {
  int teams_seen[8] = {0}, mark = 1;
#pragma omp target teams num_teams(8) map(tofrom : teams_seen) map(to : mark)
  {
    teams_seen[omp_get_team_num()] += omp_get_num_teams();
    if (omp_get_team_num() == 0) mark++;
  }
  for (int team = 0; team < 8; team++) CHECK(teams_seen[team] == 8);
  CHECK(mark == 1 && omp_get_num_teams() == 1);
  puts("ok");
}
