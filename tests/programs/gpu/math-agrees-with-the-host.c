/* Math functions in a kernel give the host's results to within rounding, in double and float. */
#include "check.h"

#include <math.h>

enum { COUNT = 200, FUNCTIONS = 9, FIRST_EXACT = 6 };

static void in_double(double x, double results[FUNCTIONS]) {
  results[0] = sin(x), results[1] = cos(x), results[2] = exp(x), results[3] = log(x + 11);
  results[4] = pow(x + 11, x / 4), results[5] = sqrt(x + 11);
  results[6] = fabs(x), results[7] = floor(x), results[8] = fmax(x, 1.5);
}

static void in_float(float x, float results[FUNCTIONS]) {
  results[0] = sinf(x), results[1] = cosf(x), results[2] = expf(x), results[3] = logf(x + 11);
  results[4] = powf(x + 11, x / 4), results[5] = sqrtf(x + 11);
  results[6] = fabsf(x), results[7] = floorf(x), results[8] = fmaxf(x, 1.5f);
}

int main(void) {
  double inputs[COUNT], doubles[COUNT][FUNCTIONS];
  float floats[COUNT][FUNCTIONS];
  CHECK(on_device());
  for (int i = 0; i < COUNT; i++) inputs[i] = (i - COUNT / 2) * 0.09375;
#pragma omp target teams distribute parallel for num_teams(2) map(to : inputs) map(from : doubles)
  for (int i = 0; i < COUNT; i++) in_double(inputs[i], doubles[i]);
#pragma omp target teams distribute parallel for num_teams(2) map(to : inputs) map(from : floats)
  for (int i = 0; i < COUNT; i++) in_float(inputs[i], floats[i]);
  for (int i = 0; i < COUNT; i++) {
    double expected[FUNCTIONS];
    in_double(inputs[i], expected);
    for (int function = 0; function < FUNCTIONS; function++) {
      double exact = expected[function], scale = function < FIRST_EXACT ? fabs(exact) : 0;
      CHECK(fabs(doubles[i][function] - exact) <= 1e-14 * scale);
      CHECK(fabs(floats[i][function] - exact) <= 4e-6 * scale);
    }
  }
  puts("ok");
}
