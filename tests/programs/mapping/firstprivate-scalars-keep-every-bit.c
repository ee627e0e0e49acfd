/* Scalars of every width, floating point included, reach a kernel exactly. */
#include "check.h"

int main(void) {
  signed char tiny = -3;
  unsigned short half = 65535;
  long wide = INT64_MIN + 5;
  float single = 0.1f;
  double twice = -1e300;
  long double extended = 1.0L / 3;
  _Complex float pair = __builtin_complex(1.5f, -2.5f);
  int same = 0, mark = 1;
#pragma omp target firstprivate(tiny, half, wide, single, twice, extended, pair) \
    map(from : same) map(to : mark)
  {
    same = (tiny == -3) + (half == 65535) + (wide == INT64_MIN + 5) + (single == 0.1f) +
           (twice == -1e300) + (extended == 1.0L / 3) + (__imag__ pair == -2.5f);
    single = twice = extended = mark = 0;
  }
  CHECK(same == 7 && mark == 1);
  CHECK(single == 0.1f && twice == -1e300 && extended == 1.0L / 3);
  puts("ok");
}
