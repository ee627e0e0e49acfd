/* Uses each record that the device runtime shares with the host. An argument picks another job. */
#include <assert.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 1000, BLOCKS = 100 };

static void print(void) {
  char word[] = "mapped";
#pragma omp target map(to : word)
  {
    printf("%d %ld %u %x %c 100%%\n", -42, -(1l << 40), 4000000000u, 0xbeef, 'z');
    printf("%s|%-8s|%.3s|%*d|%5.2f|%e\n", "literal", word, word, 4, 7, 3.14159, 0.25f);
    puts("a line");
    printf("device %d of %d\n", omp_get_device_num(), omp_get_num_devices());
  }
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(32)
  for (int i = 0; i < 3; i++) printf("each %s\n", "thread");
}

static void reduce_in_spmd_mode(void) {
  long sum = 5;
  double largest = 0;
  int teams = 0;
#pragma omp target teams distribute parallel for num_teams(7) thread_limit(64) \
    reduction(+ : sum) reduction(max : largest, teams)
  for (int i = 1; i <= ITEMS; i++) {
    sum += i, teams = omp_get_num_teams();
    if (i / 2.0 > largest) largest = i / 2.0;
  }
  printf("spmd %ld %g %d\n", sum, largest, teams);
}

/* The optimiser cannot see through this, so the kernel stays in generic mode. */
static void (*volatile serial_step)(int *);
#pragma omp declare target to(serial_step)
static void triple(int *value) { *value *= 3; }

static void reduce_in_generic_mode(void) {
  int sum = 0;
#pragma omp target teams num_teams(3) thread_limit(128) reduction(+ : sum)
  {
    int shared = omp_get_team_num() + 1;
    serial_step = triple;
    serial_step(&shared);
#pragma omp parallel num_threads(40) reduction(+ : sum)
    sum += shared;
  }
  printf("generic %d\n", sum);
}

static void allocate(void) {
  char *blocks[BLOCKS];
  int intact = 0, reused = 0;
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(32) map(from : blocks)
  for (int i = 0; i < BLOCKS; i++) blocks[i] = memset(malloc(1 + 7 * i), i, 1 + 7 * i);
#pragma omp target map(to : blocks) map(tofrom : intact, reused)
  {
    for (int i = 0; i < BLOCKS; i++) intact += blocks[i][0] == i && blocks[i][7 * i] == i;
    for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
    /* More than the heap holds at once. */
    for (int i = 0; i < 200; i++) {
      void *volatile block = malloc(1 << 20);
      reused += block != NULL;
      free(block);
    }
  }
  printf("heap %d %d\n", intact, reused);
}

static void describe_limits(void) {
  int teams = 0, threads = 0, has_room = 0;
#pragma omp target teams distribute parallel for map(tofrom : teams, threads, has_room)
  for (int i = 0; i < 4096; i++)
    if (i == 0) {
      void *volatile block = malloc(1 << 20);
      teams = omp_get_num_teams(), threads = omp_get_num_threads(), has_room = block != NULL;
    }
  printf("teams=%d threads=%d room=%d\n", teams, threads, has_room);
}

static void fail(int culprit) {
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(32)
  for (int i = 0; i < 64; i++) {
    if (i == culprit) printf("last words of %d\n", i);
    assert(i != culprit);
  }
}

int main(int count, char **words) {
  setbuf(stdout, NULL);
  if (count == 1) print(), reduce_in_spmd_mode(), reduce_in_generic_mode(), allocate();
  else if (strcmp(words[1], "limits") == 0) describe_limits();
  else fail(atoi(words[1]));
  puts("ok");
}
