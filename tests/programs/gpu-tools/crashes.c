/* Runs the kernel that crashes in the way that its argument names. With `host`, the host does instead. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma omp begin declare target
static int descend(volatile int depth) { return depth > 1 << 28 ? 0 : descend(depth + 1) * 3 ^ depth; /* overflow */ }
#pragma omp end declare target

static void say_so(int signal) { _exit(write(2, "own handler\n", 12)); }

/* The simulator passes the host's own faults on to a handler that was there before it. */
static void install(void) { signal(SIGSEGV, say_so); }
__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = install;

int main(int count, char **words) {
  const char *ways[] = {"read", "write", "copy", "divide", "overflow", "trap", "free"};
  int way = 0, zero = count - 2, result = 0;
  while (way < 7 && strcmp(words[1], ways[way])) way++;
#pragma omp target teams num_teams(1) map(result)
  {
    int *volatile nowhere = (int *)64, *volatile block = malloc(4);
    if (way == 0) result = *nowhere;                      /* read */
    if (way == 1) *nowhere = 1;                           /* write */
    if (way == 2) memmove(nowhere, block, 4000 + zero);   /* copy */
    if (way == 3) result = count / zero;                  /* divide */
    if (way == 4) result = descend(0);
    if (way == 5) __builtin_trap();                       /* trap */
    if (way == 6) free(block), free(block);
  }
  return *(volatile int *)(long)zero;
}
