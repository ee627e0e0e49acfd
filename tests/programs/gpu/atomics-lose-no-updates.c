/* Atomic updates from all teams add up, and two threads of a team can take turns by spinning. */
#include "check.h"

enum { COUNT = 2000, TURNS = 20 };

static void updates(void) {
  int next = 0, tickets[COUNT] = {0}, most = 0, winners = 0, owner = -1;
  unsigned bits = 0;
  long wide = 0;
  short narrow = 0;
  float halves = 0;
  double quarters = 0;
#pragma omp target teams distribute parallel for num_teams(8) thread_limit(64) \
    map(tofrom : next, tickets, most, winners, owner, bits, wide, narrow, halves, quarters)
  for (int i = 0; i < COUNT; i++) {
    int ticket, previous;
#pragma omp atomic capture
    ticket = next++;
    tickets[ticket] = i + 1;
#pragma omp atomic
    bits |= 1u << i % 32;
#pragma omp atomic
    wide -= 1l << 33;
#pragma omp atomic
    narrow += 3;
#pragma omp atomic
    halves += 0.5f;
#pragma omp atomic
    quarters += 0.25;
#pragma omp atomic compare
    most = most < i ? i : most;
#pragma omp atomic compare capture
    {
      previous = owner;
      if (owner == -1) { owner = i; }
    }
#pragma omp atomic
    winners += previous == -1;
  }
  int served[COUNT + 1] = {0};
  for (int i = 0; i < COUNT; i++) CHECK(tickets[i] > 0 && ++served[tickets[i]] == 1);
  CHECK(next == COUNT && bits == ~0u && wide == -COUNT * (1l << 33) && narrow == 3 * COUNT);
  CHECK(halves == COUNT / 2 && quarters == COUNT / 4 && most == COUNT - 1);
  CHECK(winners == 1 && owner >= 0);
}

/* The first and last threads play, since a lane may be unable to wait for its own warp. */
static void play(int *turn, unsigned long *rally) {
  int me = omp_get_thread_num(), now;
  if (me != 0 && me != omp_get_num_threads() - 1) return;
  for (int mine = me != 0; mine < TURNS; mine += 2) {
    do {
#pragma omp atomic read acquire
      now = *turn;
    } while (now != mine);
    *rally = *rally << 2 | (me ? 2 : 1);
#pragma omp flush
#pragma omp atomic write release
    *turn = mine + 1;
  }
}

static void spin_waits(void) {
  int turn = 0;
  unsigned long spmd = 0, generic = 0;
#pragma omp target parallel num_threads(128) map(tofrom : turn, spmd)
  play(&turn, &spmd);
#pragma omp target map(from : generic)
  {
    int local_turn = 0;
    unsigned long rally = 0;
#pragma omp parallel num_threads(128)
    play(&local_turn, &rally);
    generic = rally;
  }
  CHECK(turn == TURNS && spmd == 0x6666666666 && generic == spmd);
}

int main(void) {
  CHECK(on_device());
  updates();
  spin_waits();
  puts("ok");
}
