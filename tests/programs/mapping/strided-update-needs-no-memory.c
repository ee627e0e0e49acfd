/* A strided update of four million doubles takes no memory for each. */
#include "check.h"
#include "status.h"

enum { N = 8000000 };
static double a[N];

int main(void) {
  for (int i = 0; i < N; i++) a[i] = 1;
#pragma omp target enter data map(to : a)
  for (int i = 0; i < N; i++) a[i] = 2;
  long before = process_status("VmHWM");
#pragma omp target update to(a[0 : N / 2 : 2])
  CHECK(process_status("VmHWM") - before < 8 << 10);
#pragma omp target exit data map(from : a)
  for (int i = 0; i < N; i++) CHECK(a[i] == 2 - i % 2);
  puts("ok");
}
