/* A distribute loop gives each iteration to one team, in the pattern that dist_schedule names. */
#include "check.h"

enum { TEAMS = 5, COUNT = 1003, CHUNK = 37 };
static struct Record {
  int runs[COUNT], owner[COUNT], teams;
} record;

static void note(struct Record *into, long i) {
#pragma omp atomic
  into->runs[i]++;
  into->owner[i] = omp_get_team_num();
  if (i == 0) into->teams = omp_get_num_teams();
}

/* A chunk of 0 stands for one block of iterations for each team. */
static void check_and_clear(int count, int chunk) {
  int blocks[TEAMS] = {0};
  CHECK(record.teams > 1 && record.teams <= TEAMS);
  for (int i = 0; i < COUNT; i++) CHECK(record.runs[i] == (i < count));
  for (int i = 0; i < count; i++) {
    int owner = record.owner[i];
    CHECK(owner >= 0 && owner < record.teams);
    if (chunk) CHECK(owner == i / chunk % record.teams);
    else if (i == 0 || owner != record.owner[i - 1]) CHECK(++blocks[owner] == 1);
  }
  CHECK(chunk || record.owner[0] != record.owner[count - 1]);
  memset(&record, 0, sizeof record);
}

int main(void) {
  int last = 0;
  CHECK(on_device());
#pragma omp target teams distribute num_teams(TEAMS) dist_schedule(static) lastprivate(last) \
    map(tofrom : last)
  for (int i = 0; i < COUNT; i++) note(&record, i), last = i;
  check_and_clear(COUNT, 0);
  CHECK(last == COUNT - 1);

#pragma omp target teams distribute num_teams(TEAMS) dist_schedule(static)
  for (unsigned long i = 0; i < 3; i++) note(&record, i);
  check_and_clear(3, 0);

#pragma omp target teams distribute num_teams(TEAMS) dist_schedule(static, CHUNK)
  for (unsigned i = 0; i < COUNT; i++) note(&record, i);
  check_and_clear(COUNT, CHUNK);

#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(64) \
    dist_schedule(static, CHUNK) lastprivate(last) map(tofrom : last)
  for (long i = 0; i < COUNT; i++) note(&record, i), last = -i;
  check_and_clear(COUNT, CHUNK);
  CHECK(last == 1 - COUNT);

#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(64) \
    dist_schedule(static, CHUNK) schedule(dynamic, 3)
  for (int i = 0; i < COUNT; i++) note(&record, i);
  check_and_clear(COUNT, CHUNK);

#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(64) collapse(2) \
    dist_schedule(static) schedule(static, 2)
  for (int row = 0; row < 17; row++)
    for (int column = 0; column < 59; column++) note(&record, row * 59 + column);
  check_and_clear(COUNT, 0);

#pragma omp target teams distribute num_teams(TEAMS) thread_limit(64) dist_schedule(static, 1)
  for (int row = 0; row < 17; row++) {
    int first = row * 59;
#pragma omp parallel for
    for (int column = 0; column < 59; column++) note(&record, first + column);
  }
  check_and_clear(COUNT, 59);
  puts("ok");
}
