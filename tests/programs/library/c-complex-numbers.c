/* complex.h gives a kernel the host's values, on both sides of each branch cut, and atomic updates of a
   complex number lose nothing. */
#include <complex.h>

#include "check.h"

#define FUNCTIONS(F) \
  cexp##F(z), clog##F(z), csqrt##F(z), csin##F(z), ccos##F(z), ctan##F(z), csinh##F(z), ccosh##F(z), ctanh##F(z), \
  casin##F(z), cacos##F(z), catan##F(z), casinh##F(z), cacosh##F(z), catanh##F(z), cpow##F(z, z), cabs##F(z), \
  carg##F(z), conj##F(z), cproj##F(z), cimag##F(z) + 2 * creal##F(z), z * z, (z + 1) / z

enum { EACH = 23, POINTS = 12 };

#pragma omp begin declare target
static void in_double(double complex z, double complex *got) { memcpy(got, (double complex[EACH]){FUNCTIONS()}, EACH * sizeof *got); }
static void in_float(float complex z, float complex *got) { memcpy(got, (float complex[EACH]){FUNCTIONS(f)}, EACH * sizeof *got); }
#pragma omp end declare target

int main(void) {
  double parts[POINTS][2] = {{0.3, 0.4}, {-2, 1.5}, {-0.5, -3}, {4, -0.25}, {-2, 0.0}, {-2, -0.0},
                             {3, 0.0}, {3, -0.0}, {0.0, 2}, {-0.0, -2}, {1e-9, 2e-9}, {0.6, 0.8000001}};
  double complex doubles[POINTS][EACH], wanted[EACH], total = 0;
  float complex floats[POINTS][EACH], wanted_floats[EACH], small_total = 0;
#pragma omp target teams distribute parallel for map(to : parts) map(from : doubles, floats)
  for (int i = 0; i < POINTS; i++) {
    double complex z = __builtin_complex(parts[i][0], parts[i][1]);
    in_double(z, doubles[i]), in_float(z, floats[i]);
  }
  for (int i = 0; i < POINTS; i++) {
    double complex z = __builtin_complex(parts[i][0], parts[i][1]);
    in_double(z, wanted), in_float(z, wanted_floats);
    for (int k = 0; k < EACH; k++) {
      int is_near = cabs(doubles[i][k] - wanted[k]) <= 1e-14 * cabs(wanted[k]);
      int is_near_in_float = cabsf(floats[i][k] - wanted_floats[k]) <= 2e-6 * cabsf(wanted_floats[k]);
      CHECK((is_near && is_near_in_float) || !fprintf(stderr, "function %d at point %d: ", k, i));
    }
  }

#pragma omp target teams distribute parallel for map(total, small_total)
  for (int i = 0; i < 600; i++) {
#pragma omp atomic
    total += 0.5 + 2 * I;
#pragma omp atomic
    small_total -= 1.0f + I;
  }
  CHECK(total == 300 + 1200 * I && small_total == -600 - 600 * I);
  puts("ok");
}
