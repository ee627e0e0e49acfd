/* What becomes of a worker process, and of what it prints: `worker NAME`. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "check.h"

static int worker_process(void) {
  int pid = 0;
#pragma omp target map(from : pid)
  pid = getpid();
  CHECK(pid != getpid());
  return pid;
}

static void *offload_for_ever(void *unused) {
  for (int count = 0;;) {
#pragma omp target map(count)
    count = 1;
  }
}

/* Tells the program that a kernel is running, and keeps it running. */
static void *hold_the_device(void *unused) {
  int program = getpid();
#pragma omp target
  for (kill(program, SIGUSR1);;) pause();
  return NULL;
}

static volatile sig_atomic_t is_held;

static void note_held(int number) { is_held = 1; }

/* The child's calls must fail, and not wait for a thread that the child lacks. */
static void fork_amid_a_kernel(void) {
  int value = 0, status = 1, *block = omp_target_alloc(sizeof value, 0);
  pthread_t thread;
  signal(SIGUSR1, note_held);
  CHECK(pthread_create(&thread, NULL, hold_the_device, NULL) == 0);
  while (!is_held) usleep(1000);
  pid_t child = fork();
  if (child == 0) {
    CHECK(omp_target_memcpy(block, &value, sizeof value, 0, 0, 0, omp_get_initial_device()) != 0);
    CHECK(omp_target_alloc(sizeof value, 0) == NULL);
    omp_target_free(block, 0);
    exit(0);
  }
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  puts("ok");
  fflush(stdout);
  _exit(0);
}

/* A worker's libraries are within 1 TiB of the program's, so a device's memory must be elsewhere. */
static void open_devices_at_once(void) {
  const uintptr_t tib = (uintptr_t)1 << 40;
  char *taken = (char *)(35 * tib); /* where the second device goes, unless it is open already */
  CHECK(mmap(taken, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
#pragma omp parallel num_threads(8)
  for (int device = 1; device < omp_get_num_devices(); device++) {
#pragma omp barrier
    uintptr_t block = (uintptr_t)omp_target_alloc(8, device);
    CHECK(block != 0 && block + 8 * tib < (uintptr_t)stdout);
  }
  puts("ok");
}

int main(int count, char **words) {
  const char *name = words[count - 1];
  int worker = worker_process(), zero = count - 2, *host = &zero;
  if (strcmp(name, "prints") == 0) {
    for (int i = 0; i < 300; i++) {
      printf("host %d\n", i);
#pragma omp target
      printf("kernel %d\n", i);
    }
  } else if (strcmp(name, "is-killed") == 0) {
#pragma omp target
    kill(worker, SIGKILL);
  } else if (strcmp(name, "asserts") == 0) {
#pragma omp target
    {
      fprintf(stderr, "last words\n");
      if (zero == 0) abort(); /* the abort */
    }
  } else if (strcmp(name, "exits") == 0) {
#pragma omp target
    exit(3);
  } else if (strcmp(name, "reads-host") == 0) {
#pragma omp target is_device_ptr(host) map(from : worker)
    worker = *host; /* the read */
  } else if (strcmp(name, "host-reads") == 0) {
    worker = *(volatile int *)omp_target_alloc(sizeof worker, 0);
  } else if (strcmp(name, "host-crashes") == 0) {
    worker = *(volatile int *)(uintptr_t)zero;
  } else if (strcmp(name, "exits-amid-launches") == 0) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, offload_for_ever, NULL) == 0);
    usleep(20000);
  } else if (strcmp(name, "forks-amid-a-kernel") == 0) {
    fork_amid_a_kernel();
  } else if (strcmp(name, "opens-at-once") == 0) {
    open_devices_at_once();
  } else if (strcmp(name, "host-is-killed") == 0) {
    printf("%d\n", worker);
    fflush(stdout);
    int program = getpid();
#pragma omp target
    for (kill(program, SIGKILL);;) pause();
  }
  return worker == 0;
}
