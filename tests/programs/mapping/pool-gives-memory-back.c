/* An array grows by a fifth at each step. Afterwards nothing is mapped, so little should be kept. */
#include "check.h"
#include "status.h"

int main(void) {
  for (size_t n = 8 << 20; n <= 256 << 20; n += n / 5) {
    char *a = malloc(n);
    memset(a, 1, n);
#pragma omp target map(to : a[0 : n])
    a[0]++;
    CHECK(a[0] == 1);
    free(a);
  }
  CHECK(process_status("VmRSS") < 128 << 10);
  puts("ok");
}
