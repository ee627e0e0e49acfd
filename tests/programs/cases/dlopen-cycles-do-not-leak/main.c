/* A library is opened, used and closed 1000 times. After a warm-up, resident memory, open files
   and memory mappings stay level. Basis: OpenMP is silent; a user expects dlclose to give back
   what dlopen took. */
#include <dirent.h>
#include <dlfcn.h>

#include "check.h"

struct usage { long kib, files, maps; };
static struct usage measure(void) {
  struct usage u = {0, 0, 0};
  FILE *f = fopen("/proc/self/statm", "r");
  CHECK(fscanf(f, "%*d %ld", &u.kib) == 1);
  u.kib *= getpagesize() / 1024, fclose(f);
  f = fopen("/proc/self/maps", "r");
  for (int c; (c = getc(f)) != EOF;) u.maps += c == '\n';
  fclose(f);
  DIR *d = opendir("/proc/self/fd");
  while (readdir(d)) u.files++;
  closedir(d);
  return u;
}

static void cycles(int count) {
  for (int i = 0; i < count; i++) {
    void *lib = dlopen("./libwork.so", RTLD_NOW);
    CHECK(lib);
    CHECK(((int (*)(int))dlsym(lib, "work"))(i) == i + 1);
    CHECK(dlclose(lib) == 0);
  }
}

int main(void) {
  CHECK(on_device());
  cycles(100);
  struct usage warm = measure();
  cycles(900);
  struct usage end = measure();
  fprintf(stderr, "growth: %ld KiB, %ld files, %ld mappings\n", end.kib - warm.kib,
          end.files - warm.files, end.maps - warm.maps);
  CHECK(end.files == warm.files);
  CHECK(end.maps - warm.maps < 16);
  CHECK(end.kib - warm.kib < 4096);
  puts("ok");
}
