/* Prints what `offramp run` must pass on or arrange, and exits with 7. */
#include "check.h"

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) printf("argument [%s]\n", argv[i]);
  printf("%d devices, %s\n", omp_get_num_devices(), on_device() ? "offloaded" : "on the host");
  char line[4096];
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps))
    if (strstr(line, "libomptarget") || strstr(line, "libLLVM"))
      printf("object %s", strchr(line, '/'));
  return 7;
}
