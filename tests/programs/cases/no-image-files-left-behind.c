/* Once a process has ended, no file that the runtime wrote to hold its device code is left.
   The child names the file, if any, that backs its kernel's code; the parent looks for it.
   Basis: OpenMP is silent; a user expects runs not to fill the temporary directory. */
#include "check.h"

#pragma omp begin declare target
static int marker(int x) { return x + 1; }
#pragma omp end declare target

static void name_backing_file(FILE *out) {
  unsigned long code = 0, low, high;
  char line[4200];
  CHECK(on_device());
#pragma omp target map(from : code)
  code = (unsigned long)marker;
  CHECK(code && code != (unsigned long)marker);
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps))
    if (sscanf(line, "%lx-%lx", &low, &high) == 2 && low <= code && code < high && strchr(line, '/'))
      fputs(strchr(line, '/'), out);
}

int main(void) {
  int status;
  char path[4200] = "";
  FILE *note = tmpfile();
  if (!fork()) name_backing_file(note), exit(0);
  wait(&status), rewind(note);
  CHECK(status == 0);
  if (fgets(path, sizeof path, note)) path[strcspn(path, "\n")] = 0;
  fprintf(stderr, "device code came from '%s'\n", path);
  CHECK(access(path, F_OK) != 0);
  puts("ok");
}
