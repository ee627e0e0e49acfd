/* A kernel writes to stdout and to stderr, and its output keeps its place among the host's. */
#include "check.h"

static void expect(int descriptor, FILE *stream, const char *wanted) {
  FILE *log = tmpfile();
  int saved = dup(descriptor), is_out = descriptor == 1;
  dup2(fileno(log), descriptor);
  fputs("before ", stream);
#pragma omp target
  {
    FILE *own = is_out ? stdout : stderr;
    fprintf(own, "cell %d has %.1f, ", 3, -2.5);
    fputs("100%s", own), fputc('!', own), putc('?', own), fwrite("a\0b", 1, 3, own), fflush(own);
  }
  fputs(" after", stream);
  fflush(stream), dup2(saved, descriptor), rewind(log);
  char text[80] = "";
  CHECK(fread(text, 1, sizeof text, log) == 40 && !memcmp(text, wanted, 40));
}

int main(void) {
  const char *wanted = "before cell 3 has -2.5, 100%s!?a\0b after";
  expect(1, stdout, wanted);
  expect(2, stderr, wanted);
  puts("ok");
}
