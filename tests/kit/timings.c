/* Times launches, copies and kernels through OpenMP, and checks their results. It prints a line for each:
   its name, its microseconds, and those of the same work through bare calls of the driver, or `-`.

   usage: timings REPEATS [CODE]    CODE is bare.c's. With 1 for REPEATS the arrays are small too. */
#include "check.h"

#include "../kit/driver.h"

enum { CHAIN = 16, ROW = 64, SHORT = 4096 };

static int repeats, rounds, count, side;
static float *x, *y, *x_there, *y_there;
static size_t bytes;
static void *bare_add, *bare_stencil;

static void queue(void *kernel, int threads, long number) {
  void *parameters[] = {&y_there, &x_there, &number};
  int block = threads < 256 ? threads : 256;
  CHECK(!launch(kernel, (threads + block - 1) / block, 1, 1, block, 1, 1, 0, stream, parameters, NULL));
}

static void add_bare(void) { queue(bare_add, count, count), CHECK(!finish(stream)); }
static void stencil_bare(void) { queue(bare_stencil, count, side), CHECK(!finish(stream)); }
static void upload_bare(void) { CHECK(!upload(x_there, x, bytes, stream) && !finish(stream)); }
static void download_bare(void) { CHECK(!download(x, x_there, bytes, stream) && !finish(stream)); }

static void chain_bare(void) {
  for (int step = 0; step < CHAIN; step++) queue(bare_add, count, count);
  CHECK(!finish(stream));
}

static void upload_all(void) {
#pragma omp target update to(x[0 : bytes / sizeof *x])
}

static void download_all(void) {
#pragma omp target update from(x[0 : bytes / sizeof *x])
}

static void serial(void) {
#pragma omp target
  y[0] += x[0];
}

static void add(void) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++) y[i] += x[i];
}

static void add_with_clauses(void) {
#pragma omp target teams distribute parallel for num_teams(count / 256) thread_limit(256)
  for (int i = 0; i < count; i++) y[i] += x[i];
}

static void rows(void) {
#pragma omp target teams distribute num_teams(32) thread_limit(ROW)
  for (int row = 0; row < count / ROW; row++) {
#pragma omp parallel for
    for (int i = 0; i < ROW; i++) y[row * ROW + i] += x[row * ROW + i];
  }
}

static void dot(void) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < count; i++) sum += x[i], y[i] += 1;
  CHECK(sum == count);
}

static void stencil(void) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int row = 1; row < side - 1; row++)
    for (int column = 1; column < side - 1; column++) {
      int i = row * side + column;
      y[i] += 0.25f * (x[i - 1] + x[i + 1] + x[i - side] + x[i + side]);
    }
}

static void chain(void) {
  for (int step = 0; step < CHAIN; step++) {
#pragma omp target teams distribute parallel for depend(inout : y[0]) nowait
    for (int i = 0; i < count; i++) y[i] += x[i];
  }
#pragma omp taskwait
}

/* Each region has a part of the arrays to itself. */
static void side_by_side(void) {
  for (int part = 0; part < CHAIN; part++) {
#pragma omp target teams distribute parallel for nowait
    for (int i = part * (count / CHAIN); i < (part + 1) * (count / CHAIN); i++) y[i] += x[i];
  }
#pragma omp taskwait
}

static double microseconds(void (*work)(void), int times) {
  double start = omp_get_wtime();
  for (int i = 0; i < times; i++) work();
  return (omp_get_wtime() - start) * 1e6 / times;
}

static int ascending(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

/* Each run of the work adds `gain` to y[probe]. The two ways take turns, so that a change of clock speed
   meets both, and each one's figure is the median of its rounds. */
static void compare(const char *name, void (*ours)(void), void (*bare)(void), int times, int probe, int gain) {
  double taken[2][9];
  void (*ways[2])(void) = {ours, driver ? bare : NULL};
  y[probe] = 0;
#pragma omp target update to(y[probe : 1])
  for (int round = -1; round < rounds; round++)
    for (int way = 0; way < 2 && ways[way]; way++)
      taken[way][round < 0 ? 0 : round] = microseconds(ways[way], round < 0 ? 1 : times);
  CHECK(y[probe] == 0);
#pragma omp target update from(y[probe : 1])
  CHECK(y[probe] == (ways[1] ? 2 : 1) * (1 + rounds * times) * gain);

  printf("%s", name);
  for (int way = 0; way < 2; way++) {
    if (ways[way]) qsort(taken[way], rounds, sizeof(double), ascending);
    ways[way] ? printf("\t%.2f", taken[way][rounds / 2]) : printf("\t-");
  }
  puts("");
}

static void time_copies(size_t largest) {
  const size_t sizes[] = {8, 4 << 10, 64 << 10, 1 << 20, 64 << 20};
  for (int i = 0; i < 5 && (bytes = sizes[i]) <= largest; i++) {
    char name[64];
    int times = 1 + repeats / (1 + bytes / (64 << 10));
    sprintf(name, "upload of %zu bytes", bytes), compare(name, upload_all, upload_bare, times, 0, 0);
    sprintf(name, "download of %zu bytes", bytes), compare(name, download_all, download_bare, times, 0, 0);
  }
}

int main(int words, char **word) {
  CHECK(words >= 2 && (repeats = atoi(word[1])) > 0);
  int is_quick = repeats == 1, few = 1 + repeats / 50;
  rounds = is_quick ? 1 : 9, side = is_quick ? 64 : 8192;
  int all = side * side;
  CHECK((x = malloc(all * sizeof *x)) && (y = calloc(all, sizeof *y)));
  for (int i = 0; i < all; i++) x[i] = 1;

#pragma omp target enter data map(to : x[0 : all], y[0 : all])
  x_there = omp_get_mapped_ptr(x, 0), y_there = omp_get_mapped_ptr(y, 0);
  if (words == 3) connect(word[2]), bare_add = kernel_named("bare_add"), bare_stencil = kernel_named("bare_stencil");

  count = 1, compare("launch", serial, add_bare, repeats, 0, 1);
#pragma omp parallel num_threads(2)
#pragma omp single
  compare("launch in a parallel region", serial, NULL, repeats, 0, 1);
  time_copies(all * sizeof *x);

  count = SHORT;
  compare("short loop", add, add_bare, repeats, count - 1, 1);
  compare("short dot", dot, NULL, repeats, count - 1, 1);
  compare("a team for each row", rows, add_bare, repeats, count - 1, 1);
  compare("chain of 16 nowait", chain, chain_bare, few, count - 1, CHAIN);
  count = is_quick ? all : 1 << 18;
  compare("medium loop", add, add_bare, repeats, count - 1, 1);
  compare("medium loop with clauses", add_with_clauses, add_bare, repeats, count - 1, 1);

  count = all;
  compare("kernel: stream", add, add_bare, few, count - 1, 1);
  compare("kernel: dot", dot, NULL, few, count - 1, 1);
  compare("kernel: stencil", stencil, stencil_bare, few, count - side - 2, 1);
  compare("16 nowait side by side", side_by_side, add_bare, few, count - 1, 1);
}
