/* What a kernel prints is formatted as on the host, and each thread's line arrives whole, once. */
#include "check.h"

enum { LINES = 200 };

static void print_formats(void) {
  char word[] = "mapped";
  dup2(STDERR_FILENO, STDOUT_FILENO);
  CHECK(on_device());
#pragma omp target map(to : word)
  {
    char local[] = {word[0], 'e', 0};
    printf("plain\n");
    printf("%d %ld %u %x %c\n", -42, -(1l << 40), 4000000000u, 0xbeef, 'z');
    printf("%s %s %s|%-5s|%.3s\n", "literal", word, local, "ab", word);
    printf("%f %e %5.2f %d %f\n", 1.5, 12345.678, 3.14159, 7, 0.25f);
    printf("[%*d] [%04d] 100%%\n", 6, 42, 7);
    /* A string is printed as it was at the call, not as it is when the kernel ends. */
    word[0] = 'X';
  }
  fflush(stdout);
}

static void print_from_threads(void) {
  dup2(STDERR_FILENO, STDOUT_FILENO);
  CHECK(on_device());
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(64)
  for (int i = 0; i < LINES; i++) printf("<%03d %s>\n", i, i % 2 ? "odd " : "even");
#pragma omp target
  printf("end\n");
  fflush(stdout);
}

/* A GPU cannot be used in the child of a fork, so the child starts the program again. */
static void afresh(long choice) { execl("/proc/self/exe", "main", (char[]){'0' + choice, 0}, NULL); }

int main(int count, char **words) {
  if (count > 1) return atol(words[1]) ? print_from_threads() : print_formats(), 0;
  CHECK(in_child(afresh, 0) == 0);
  CHECK(strstr(said, "plain\n"
                     "-42 -1099511627776 4000000000 beef z\n"
                     "literal mapped me|ab   |map\n"
                     "1.500000 1.234568e+04  3.14 7 0.250000\n"
                     "[    42] [0007] 100%\n"));

  CHECK(in_child(afresh, 1) == 0);
  const char *end = strstr(said, "end\n");
  for (int i = 0; i < LINES; i++) {
    char line[32];
    snprintf(line, sizeof line, "<%03d %s>\n", i, i % 2 ? "odd " : "even");
    const char *found = strstr(said, line);
    CHECK(found && end && found < end && !strstr(found + 1, line));
  }
  puts("ok");
}
