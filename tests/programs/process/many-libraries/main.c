/* Opens argv[1] copies of a library under a limit of 1,024 open files, launches each one's kernel
   twice, and prints the peak resident memory in KiB. */
#include <dlfcn.h>
#include <sys/resource.h>

#include "check.h"
#include "status.h"

typedef int (*adder)(int);

static adder open_copy(int number) {
  static char bytes[1 << 20];
  static size_t size;
  if (!size) size = fread(bytes, 1, sizeof bytes, fopen("libpart.so", "r"));
  char path[64];
  sprintf(path, "./copy-%d-%d.so", getpid(), number);
  FILE *copy = fopen(path, "w");
  CHECK(copy && fwrite(bytes, 1, size, copy) == size && fclose(copy) == 0);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  unlink(path);
  CHECK(library);
  return (adder)dlsym(library, "add");
}

int main(int argc, char **argv) {
  CHECK(argc == 2 && setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
  int count = atoi(argv[1]);
  adder *add = calloc(count, sizeof *add);
  for (int i = 0; i < count; i++) CHECK((add[i] = open_copy(i))(i + 1) == i + 1);
  for (int i = 0; i < count; i++) CHECK(add[i](1) == i + 2);
  printf("%ld ok\n", process_status("VmHWM"));
}
