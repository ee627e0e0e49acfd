/* What real programs do to the tools that watch them. The argument picks one. */
#define _GNU_SOURCE
#include "check.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>

static double values[512];

static void step(void) {
#pragma omp target map(tofrom : values)
  values[0]++;
}

/* As a daemon does. It then takes every number that it can, up to well past any of Offramp's. */
static void close_descriptors(void) {
  step();
  closefrom(3);
  int file = open("results.dat", O_RDWR | O_CREAT | O_TRUNC, 0644), last = file;
  CHECK(write(file, "my results\n", 11) == 11);
  while (last < 900 && fcntl(file, F_DUPFD, 0) == last + 1) last++;

  for (int i = 0; i < 10; i++) step();
  CHECK(values[0] == 11);
  for (int number = file; number <= last; number++) CHECK(lseek(number, 0, SEEK_END) == 11);
}

static void quit(int signal) { exit(0); }

/* As at a batch system's time limit. */
static void run_until_signal(void (*handler)(int)) {
  signal(SIGALRM, handler);
  step();
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 3000 + getpid() % 1000}, NULL);
  for (;;) step();
}

static void print_to_closed_streams(void) {
  step();
  for (int number = 0; number <= 2; number++)
    if (write(number, "stray", 5) > 0) exit(1);
  step();
}

#line 7 "odd\033[2J<b id=odd>.c"
static void odd_place(void) {
  for (int i = 0; i < 3; i++) {
#pragma omp target map(tofrom : values[0 : sizeof "</title><b id=odd>"])
    values[0]++;
  }
}

int main(int count, char **arguments) {
  if (!strcmp(arguments[1], "close")) close_descriptors();
  if (!strcmp(arguments[1], "exit")) run_until_signal(quit);
  if (!strcmp(arguments[1], "streams")) print_to_closed_streams();
  if (!strcmp(arguments[1], "odd")) odd_place();
  puts("ok");
}
