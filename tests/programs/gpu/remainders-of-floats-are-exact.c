/* The instruction behind Rust's `%` agrees with the host's fmod to the last bit, however large the quotient. */
#include "check.h"

enum { COUNT = 12 };

int main(void) {
  const double infinity = __builtin_inf();
  const double values[COUNT] = {1e10, 3, -7.5, 0.1, 0, -0.0, 1e38, 1e-42, 1e308, 5e-324, infinity, __builtin_nan("")};
  double wide[COUNT][COUNT];
  float narrow[COUNT][COUNT];
  CHECK(on_device());
#pragma omp target parallel for collapse(2) map(to : values) map(from : wide, narrow)
  for (int i = 0; i < COUNT; i++)
    for (int j = 0; j < COUNT; j++) {
      wide[i][j] = __builtin_elementwise_fmod(values[i], values[j]);
      narrow[i][j] = __builtin_elementwise_fmod((float)values[i], (float)values[j]);
    }

  for (int i = 0; i < COUNT; i++)
    for (int j = 0; j < COUNT; j++) {
      const double got[2] = {wide[i][j], narrow[i][j]};
      const double wanted[2] = {__builtin_fmod(values[i], values[j]), __builtin_fmodf(values[i], values[j])};
      for (int width = 0; width < 2; width++)
        CHECK(wanted[width] != wanted[width] ? got[width] != got[width]
                                             : !memcmp(&got[width], &wanted[width], sizeof(double)));
    }
  puts("ok");
}
