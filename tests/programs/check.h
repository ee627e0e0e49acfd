/* What the C and C++ test programs share. It also brings in omp.h and the common libc headers.
   A `requires` directive goes before this header, which contains a target region. */
#ifndef OFFRAMP_TESTS_CHECK_H
#define OFFRAMP_TESTS_CHECK_H

#include <omp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Uses _exit, so that it is safe in any thread, constructor or exit handler. */
#define CHECK(c) ((c) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #c), _exit(1)))

/* Whether a kernel runs on the default device and writes to a copy of its input. A kernel is named
   after the file that holds it, so two modules of one test must not both call this. */
static inline int on_device(void) {
  int mark = 1, seen = 0;
#pragma omp target map(to : mark) map(from : seen)
  seen = ++mark;
  return seen == 2 && mark == 1;
}

/* Reads the int at a device address, without a kernel or a mapping. */
static inline int read_device(const int *address, int device) {
  int value = 0, host = omp_get_initial_device();
  CHECK(omp_target_memcpy(&value, address, sizeof value, 0, 0, host, device) == 0);
  return value;
}

/* Reads the device's copy of a mapped int, which must not be the host's own storage. */
static inline int device_copy(const int *host, int device) {
  const int *copy = (const int *)omp_get_mapped_ptr(host, device);
  CHECK(copy && copy != host);
  return read_device(copy, device);
}

/* What the last child of in_child wrote to stderr. */
static char said[1 << 16];

/* Runs body(arg) in a child process, for ten seconds at most, and returns its wait status. */
static inline int in_child(void (*body)(long), long arg) {
  int status;
  FILE *log = tmpfile();
  CHECK(log);
  pid_t child = fork();
  if (child == 0) {
    dup2(fileno(log), STDERR_FILENO);
    alarm(10);
    body(arg);
    _exit(0);
  }
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  rewind(log);
  said[fread(said, 1, sizeof said - 1, log)] = 0;
  fclose(log);
  fprintf(stderr, "child %ld: status %#x\n%s", arg, status, said);
  return status;
}

/* Whether a wait status shows a deliberate stop, as opposed to success, a crash or a time-out.
   A failed CHECK also counts, so callers go on to check the message in `said`. */
static inline int stopped_cleanly(int status) {
  return WIFEXITED(status) ? WEXITSTATUS(status) != 0 : WTERMSIG(status) == SIGABRT;
}

#endif
