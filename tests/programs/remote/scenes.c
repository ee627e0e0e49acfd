/* scenes SCENE: what happens to, and between, servers whose devices are CPUs. */
#include "check.h"
#include "status.h"
#include <pthread.h>
#include <sys/resource.h>

enum { MIB = 1 << 20 };

static pid_t server_of(int device) {
  pid_t pid;
#pragma omp target device(device) map(from : pid)
  pid = getpid();
  CHECK(pid != getpid());
  return pid;
}

static void name_servers(void) {
  for (int device = 0; device < omp_get_num_devices(); device++) printf("server %d\n", server_of(device));
  fflush(stdout);
}

static void prints(void) {
  for (int i = 0; i < 3; i++) {
    printf("host %d\n", i);
#pragma omp target
    printf("kernel %d\n", i);
  }
#pragma omp target
  (void)!write(STDOUT_FILENO, "raw\n", 4);
}

static void faults(void) {
  int *nowhere = (int *)16;
#pragma omp target is_device_ptr(nowhere)
  {
    printf("last words\n");
    *nowhere = 1; /* the bad write */
  }
}

static void signal_in_kernel(int signal) {
#pragma omp target
  kill(getpid(), signal), sleep(100);
}

static void *signal_soon(void *order) {
  usleep(50000);
  kill(((int *)order)[0], ((int *)order)[1]);
  return NULL;
}

/* The copies follow each other with no pause. Device 1 may be one end in place of the host. */
static void signal_in_copy(int signal, const char *way) {
  int host = omp_get_initial_device(), other = strstr(way, "peer") ? 1 : host;
  int order[2] = {server_of(0), signal}, is_up = !strncmp(way, "from", 4);
  void *here = omp_target_alloc(64 * MIB, 0), *there = omp_target_alloc(64 * MIB, other);
  pthread_t thread;
  CHECK(here && there && pthread_create(&thread, NULL, signal_soon, order) == 0);
  while (!(is_up ? omp_target_memcpy(here, there, 64 * MIB, 0, 0, 0, other)
                 : omp_target_memcpy(there, here, 64 * MIB, 0, 0, other, 0))) {
  }
  exit(7);
}

static void *kill_program_soon(void *unused) {
  usleep(100000);
  kill(getpid(), SIGKILL);
  return unused;
}

static void is_killed(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, kill_program_soon, NULL) == 0);
#pragma omp target
  sleep(100);
}

static void *launch_for_ever(void *unused) {
  for (int device = 0;; device = !device) server_of(device);
  return unused;
}

static void exits_amid_launches(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, launch_for_ever, NULL) == 0);
  usleep(20000);
  exit(3);
}

/* A server goes on answering while a kernel runs, and that kernel may outlast the timeout. */
static void overlaps(void) {
  int *flag = omp_target_alloc(sizeof(int), 0), host = omp_get_initial_device(), value = 0;
  CHECK(omp_target_memcpy(flag, &value, sizeof value, 0, 0, 0, host) == 0);
#pragma omp target nowait is_device_ptr(flag)
  {
    __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(flag, __ATOMIC_SEQ_CST) != 2) usleep(1000);
    sleep(3);
  }
  while (read_device(flag, 0) != 1) usleep(1000);
  value = 2;
  CHECK(omp_target_memcpy(flag, &value, sizeof value, 0, 0, 0, host) == 0);
#pragma omp taskwait
}

/* More regions than libomp has threads for them, each of which waits for all the others. */
static void gathers(void) {
  enum { REGIONS = 20 };
  int arrived = 0;
#pragma omp target data map(arrived)
  {
    for (int i = 0; i < REGIONS; i++) {
#pragma omp target nowait map(alloc : arrived)
      for (__atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST);
           __atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < REGIONS;)
        usleep(1000);
    }
#pragma omp taskwait
  }
  CHECK(arrived == REGIONS);
}

/* Copies go both ways between two servers, while other threads allocate on both. */
static void swaps(void) {
#pragma omp parallel num_threads(4)
  for (int round = 0, near = omp_get_thread_num() % 2; round < 40; round++) {
    int *here = omp_target_alloc(MIB, near), *there = omp_target_alloc(MIB, !near);
    CHECK(omp_target_memcpy(here, &round, sizeof round, 0, 0, near, omp_get_initial_device()) == 0);
    CHECK(omp_target_memcpy(there, here, MIB, 0, 0, !near, near) == 0);
    CHECK(read_device(there, !near) == round);
    omp_target_free(here, near);
    omp_target_free(there, !near);
  }
}

/* Threads share the links, with copies of every way that they travel. */
static void crowds(void) {
#pragma omp parallel num_threads(6)
  for (int round = 0; round < 12; round++) {
    long thread = omp_get_thread_num(), count = (long[]){1, 2048, 2049, 5000, 600000}[(round + thread) % 5];
    long *values = malloc(count * sizeof(long));
    for (long i = 0; i < count; i++) values[i] = i + thread;
#pragma omp target device(round % 2) map(values[0 : count])
    for (long i = 0; i < count; i++) values[i] *= 3;
    for (long i = 0; i < count; i++) CHECK(values[i] == 3 * (i + thread));
    free(values);
  }
}

static long servers_peak_kib(int device) {
  struct rusage usage;
#pragma omp target device(device) map(from : usage)
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

/* The bytes that have come to this process through `read` and its like, which is how MPI reads TCP. */
static long bytes_read(void) {
  long bytes = 0;
  FILE *counts = fopen("/proc/self/io", "r");
  CHECK(counts && fscanf(counts, "rchar: %ld", &bytes) == 1 && fclose(counts) == 0);
  return bytes;
}

/* A large copy takes no memory but its two ends, and one to a bad address harms nothing. */
static void copies(void) {
  enum { SIZE = 96 * MIB + 3, SLACK_KIB = 24 << 10 };
  int host = omp_get_initial_device();
  long before[] = {servers_peak_kib(0), servers_peak_kib(1), process_status("VmHWM")};
  char *first = omp_target_alloc(SIZE, 0), *second = omp_target_alloc(SIZE, 1), *own = malloc(SIZE);
  for (long i = 0; i < SIZE; i++) own[i] = i % 251;

  CHECK(omp_target_memcpy(first, own, SIZE, 1, 0, 0, host) != 0);
  CHECK(omp_target_memcpy(second, first, SIZE, 1, 0, 1, 0) != 0);
  CHECK(omp_target_memcpy(second, first, SIZE, 0, 1, 1, 0) != 0);
  CHECK(omp_target_memcpy(own, (void *)16, 8, 0, 0, host, 0) != 0);

  CHECK(omp_target_memcpy(first, own, SIZE, 0, 0, 0, host) == 0);
  long bytes = bytes_read();
  CHECK(omp_target_memcpy(second, first, SIZE, 0, 0, 1, 0) == 0);
  printf("%ld MiB between", (bytes_read() - bytes) / MIB);
  CHECK(omp_target_memcpy(memset(own, 0, SIZE), second, SIZE, 0, 0, host, 1) == 0);
  printf(", %ld MiB in all\n", (bytes_read() - bytes) / MIB);
  for (long i = 0; i < SIZE; i++) CHECK(own[i] == (char)(i % 251));
  long after[] = {servers_peak_kib(0), servers_peak_kib(1), process_status("VmHWM")};
  for (int i = 0; i < 3; i++) CHECK(after[i] - before[i] < SIZE / 1024 + SLACK_KIB);
}

/* Run with OMP_NUM_TEAMS_DEV_0=3. */
static void settings(void) {
  int teams = 0;
#pragma omp target teams map(from : teams)
  teams = omp_get_num_teams();
  CHECK(teams == 3);
}

int main(int count, char **arguments) {
  const char *scene = arguments[1];
  int signal = count > 2 && !strcmp(arguments[2], "stop") ? SIGSTOP : SIGKILL;
  if (!strcmp(scene, "prints")) return prints(), 0;

  name_servers();
  if (!strcmp(scene, "faults")) faults();
  else if (!strcmp(scene, "kernel")) signal_in_kernel(signal);
  else if (!strncmp(scene, "to-", 3) || !strncmp(scene, "from-", 5)) signal_in_copy(signal, scene);
  else if (!strcmp(scene, "is-killed")) is_killed();
  else if (!strcmp(scene, "exits")) return 3;
  else if (!strcmp(scene, "exits-amid-launches")) exits_amid_launches();
  else if (!strcmp(scene, "overlaps")) overlaps();
  else if (!strcmp(scene, "crowds")) crowds(), swaps();
  else if (!strcmp(scene, "gathers")) gathers();
  else if (!strcmp(scene, "copies")) copies();
  else if (!strcmp(scene, "settings")) settings();
  else CHECK(!"a scene");
  puts("ok");
}
