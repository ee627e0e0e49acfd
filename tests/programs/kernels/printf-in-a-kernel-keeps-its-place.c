/* What a kernel prints reaches stdout, formatted, between the host's output before and after it. */
#include "check.h"

static void print_around_kernel(long unused) {
  int value = 41;
  dup2(STDERR_FILENO, STDOUT_FILENO);
  printf("before\n");
#pragma omp target map(to : value)
  printf("%s %d %.2f\n", "kernel", ++value, 0.25);
  printf("after %d\n", value);
  fflush(stdout);
}

int main(void) {
  CHECK(in_child(print_around_kernel, 0) == 0);
  CHECK(strstr(said, "before\nkernel 42 0.25\nafter 41\n"));
  puts("ok");
}
