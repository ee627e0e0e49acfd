/* Says whether the device keeps the memory of an array of 48 MiB once that is unmapped. */
#include "check.h"
#include "status.h"

enum { BYTES = 48 << 20 };

int main(void) {
  char *bytes = malloc(BYTES);
  memset(bytes, 1, BYTES);
  long before = process_status("VmRSS");
  for (int i = 0; i < 3; i++) {
#pragma omp target map(bytes[0 : BYTES])
    bytes[i]++;
  }
  printf("%s, ok\n", process_status("VmRSS") - before > (BYTES >> 11) ? "kept" : "freed");
}
