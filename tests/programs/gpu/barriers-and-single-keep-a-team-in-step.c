/* No thread passes a barrier early; single, master and masked regions run once, on the right
   thread; and copyprivate hands one thread's values to the rest. */
#include "check.h"

enum { THREADS = 70, ROUNDS = 10, TEAMS = 3 };
struct Team {
  int threads, ring[THREADS], received[THREADS], copied[THREADS], chosen;
  int singles, hasty_singles, masters, by_default, filtered, by_nobody;
};

static void add(int *counter, int amount) {
#pragma omp atomic
  *counter += amount;
}

static void take_part(struct Team *team) {
  int me = omp_get_thread_num(), threads = omp_get_num_threads(), token = me;
  for (int round = 0; round < ROUNDS; round++) {
    team->ring[me] = token;
#pragma omp barrier
    token = team->ring[(me + 1) % threads];
#pragma omp single
    add(&team->singles, 1);
  }
  team->received[me] = token;

  for (int round = 0; round < ROUNDS; round++) {
#pragma omp single nowait
    add(&team->hasty_singles, 1);
  }
#pragma omp master
  add(&team->masters, me + 1), team->threads = threads;
#pragma omp masked
  add(&team->by_default, me + 1);
#pragma omp masked filter(threads - 1)
  add(&team->filtered, me + 1);
#pragma omp masked filter(threads)
  add(&team->by_nobody, 1);

  for (int round = 0; round < ROUNDS; round++) {
    int number = -1;
    double pair[2] = {0, 0};
#pragma omp single copyprivate(number, pair)
    number = me + round, pair[0] = 0.5, pair[1] = 1.5, add(&team->chosen, number + 2);
    team->copied[me] += number + (int)(pair[0] + pair[1]);
  }
}

static void check_team(const struct Team *team) {
  int threads = team->threads;
  CHECK(threads > 1 && team->singles == ROUNDS && team->hasty_singles == ROUNDS);
  CHECK(team->masters == 1 && team->by_default == 1);
  CHECK(team->filtered == threads && team->by_nobody == 0);
  for (int me = 0; me < threads; me++)
    CHECK(team->received[me] == (me + ROUNDS) % threads && team->copied[me] == team->chosen);
}

int main(void) {
  struct Team spmd = {0}, generic[TEAMS][2] = {0};
  CHECK(on_device());
#pragma omp target parallel num_threads(THREADS) map(tofrom : spmd)
  take_part(&spmd);
  check_team(&spmd);

#pragma omp target teams distribute num_teams(TEAMS) thread_limit(THREADS) map(tofrom : generic)
  for (int i = 0; i < TEAMS; i++) {
#pragma omp parallel num_threads(THREADS)
    take_part(&generic[i][0]);
#pragma omp parallel num_threads(3)
    take_part(&generic[i][1]);
  }
  for (int i = 0; i < TEAMS; i++) check_team(&generic[i][0]), check_team(&generic[i][1]);
  puts("ok");
}
