/* 500 libraries (copies of one file) are open at once, under the usual limit of 1024 open files.
   Each has its own device variable; closing half of them leaves the others intact.
   Basis: OpenMP is silent; a user expects as many libraries as the loader allows. */
#include <dlfcn.h>
#include <sys/resource.h>

#include "check.h"

enum { COUNT = 500 };
static char bytes[1 << 20];
static void *libs[COUNT];

static int label_of(int i) { return ((int (*)(void))dlsym(libs[i], "device_label"))(); }

int main(void) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
  size_t size = fread(bytes, 1, sizeof bytes, fopen("libpart.so", "r"));
  for (int i = 0; i < COUNT; i++) {
    char path[64];
    sprintf(path, "./copy-%d-%d.so", getpid(), i);
    FILE *copy = fopen(path, "w");
    CHECK(copy && fwrite(bytes, 1, size, copy) == size && fclose(copy) == 0);
    libs[i] = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    unlink(path);
    CHECK(libs[i]);
    ((void (*)(int))dlsym(libs[i], "set_label"))(i);
  }
  for (int round = 0; round < 100; round++)
    for (int i = 0; i < COUNT; i++) CHECK(label_of(i) == i);
  for (int i = 0; i < COUNT; i += 2) CHECK(dlclose(libs[i]) == 0);
  for (int i = 1; i < COUNT; i += 2) CHECK(label_of(i) == i);
  puts("ok");
}
