/* No compiler can tell that this kernel needs 30,000 bytes of stack. */
#include <stdio.h>

#pragma omp begin declare target
volatile int last = 29999;
int (*volatile function)(int);

static int large(int value) {
  char frame[30000];
  for (int i = 0; i <= last; i++) frame[i] = value + i % 2 * last;
  return frame[last - 1];
}
#pragma omp end declare target

int main(void) {
  int value = 7;
#pragma omp target map(value)
  {
    function = large;
    value = function(value);
  }
  return value == 7 ? puts("ok") < 0 : 1;
}
