/* With no argument, does all that a trace can show. json/ has its line numbers. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int scale = 2;
#pragma omp declare target to(scale)

static struct { int *values; } holder;
static int values[4] = {1, 2, 3, 4};

static int work(void) {
  int sum = 0;
  holder.values = values, scale = 3;
#pragma omp target enter data map(to : holder, holder.values[0 : 4])
#pragma omp target update to(scale)
#pragma omp target teams distribute parallel for num_teams(2) thread_limit(3) reduction(+ : sum)
  for (int i = 0; i < 4; i++) sum += scale * holder.values[i];
#pragma omp target exit data map(release : holder.values[0 : 4], holder)

  int host = omp_get_initial_device(), *block = omp_target_alloc(16, 0);
  omp_target_memset(block, 0, 16, 0);
  omp_target_memcpy(block, &sum, 4, 0, 0, 0, host);
  omp_target_memcpy(block, block, 4, 4, 0, 0, 0);
  omp_target_memcpy(values, block, 12, 0, 0, host, 0);
  omp_target_free(block, 0);
  return values[1] == 30 && values[2] == 0;
}

static void describe(void) {
  int device = -1, threads = 0;
#pragma omp target teams num_teams(1) thread_limit(4) map(tofrom : device, threads)
#pragma omp parallel num_threads(4)
#pragma omp master
  device = omp_is_initial_device() ? -1 : omp_get_device_num(), threads = omp_get_num_threads();
  printf("devices=%d device=%d threads=%d\n", omp_get_num_devices(), device, threads);
}

/* The pointer and its pointee are both mapped before the construct that names the two. */
static void attach_late(void) {
  int is_attached = 0;
  holder.values = values;
#pragma omp target enter data map(to : holder)
#pragma omp target enter data map(to : values)
#pragma omp target enter data map(to : holder.values[0 : 4])
#pragma omp target map(from : is_attached)
  is_attached = holder.values == values;
  printf("attached=%d\n", is_attached);
}

static void leave_mapped(void) {
#pragma omp target enter data map(to : values)
}

static void die(void) {
#pragma omp target
  _Exit(3);
}

int main(int count, char **words) {
  if (count == 1) return puts(work() ? "ok" : "wrong"), 0;
  if (strcmp(words[1], "describe") == 0) describe();
  if (strcmp(words[1], "attach") == 0) attach_late();
  if (strcmp(words[1], "leak") == 0) leave_mapped();
  if (strcmp(words[1], "die") == 0) die();
}
