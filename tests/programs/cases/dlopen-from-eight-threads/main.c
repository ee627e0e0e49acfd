/* Eight threads each open a library of their own, run its kernel and close it, all at once and
   many times. No thread crashes, hangs or gets a wrong result.
   Basis: OpenMP is silent on dlopen; the loader is thread safe and a user expects that here. */
#include <dlfcn.h>
#include <pthread.h>

#include "check.h"

static char bytes[1 << 20], paths[8][32];
static pthread_barrier_t start;

static void *worker(void *path) {
  pthread_barrier_wait(&start);
  for (int i = 0; i < 50; i++) {
    void *lib = dlopen(path, RTLD_NOW);
    CHECK(lib);
    CHECK(((int (*)(int))dlsym(lib, "work"))(i) == i + 1);
    CHECK(dlclose(lib) == 0);
  }
  return NULL;
}

int main(void) {
  CHECK(on_device());
  size_t size = fread(bytes, 1, sizeof bytes, fopen("libwork.so", "r"));
  pthread_t threads[8];
  pthread_barrier_init(&start, NULL, 8);
  for (int t = 0; t < 8; t++) { /* a nameless copy of the file is a distinct library */
    FILE *copy = tmpfile();
    CHECK(fwrite(bytes, 1, size, copy) == size && fflush(copy) == 0);
    sprintf(paths[t], "/proc/%d/fd/%d", getpid(), fileno(copy));
    CHECK(pthread_create(&threads[t], NULL, worker, paths[t]) == 0);
  }
  for (int t = 0; t < 8; t++) pthread_join(threads[t], NULL);
  CHECK(on_device());
  puts("ok");
}
