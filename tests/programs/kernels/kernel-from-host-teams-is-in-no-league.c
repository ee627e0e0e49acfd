/* A kernel launched within a host teams region starts as the only team, and can form its own. */
#include "check.h"

static void launch(void) {
  int teams = 0, number = -1, mark = 1, iterations = 0;
#pragma omp target map(from : teams, number) map(to : mark)
  teams = omp_get_num_teams(), number = omp_get_team_num(), mark++;
  CHECK(teams == 1 && number == 0 && mark == 1);
#pragma omp target teams distribute num_teams(2) reduction(+ : iterations)
  for (int i = 0; i < 30; i++) iterations++;
  CHECK(iterations == 30);
}

int main(void) {
  int launched[2] = {0}, teams = 0;
#pragma omp teams num_teams(2)
  {
#pragma omp parallel num_threads(1)
    launch();
    launched[omp_get_team_num()]++;
    if (omp_get_team_num() == 0) teams = omp_get_num_teams();
  }
  CHECK(launched[0] == 1 && launched[1] == teams - 1);
  puts("ok");
}
