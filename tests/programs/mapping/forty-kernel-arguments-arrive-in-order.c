/* Forty arguments, by value and by address, arrive in order and leave the stack aligned. */
#include "check.h"

#define TEN(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9)
#define DECLARE(n)                                                                                 \
  int whole##n = n;                                                                                \
  float single##n = n + 10;                                                                        \
  double twice##n = n + 20;                                                                        \
  long array##n[1] = {n + 30};
#define REPORT(n)                                                                                  \
  seen.values[n] = whole##n, seen.values[n + 10] = single##n;                                      \
  seen.values[n + 20] = twice##n, seen.values[n + 30] = array##n[0]++;

int main(void) {
  struct { double values[40]; uintptr_t frame; } seen = {{-1}, 1};
  TEN(DECLARE)
#pragma omp target map(from : seen) defaultmap(to : aggregate)
  {
    TEN(REPORT)
    seen.frame = (uintptr_t)__builtin_frame_address(0);
  }
  for (int i = 0; i < 40; i++) CHECK(seen.values[i] == i);
  CHECK(seen.frame % 16 == 0 && array0[0] == 30 && array9[0] == 39);
  puts("ok");
}
