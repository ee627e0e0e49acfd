/* A kernel that needs the vendor's math library. With no arguments, it exits with 0. */
#include <math.h>

int main(int count, char **words) {
  double x = count;
#pragma omp target map(x)
  x = sin(x) + pow(x, x) + expf((float)x) + sqrt(x);
  return fabs(x - 5.5597528) > 1e-5;
}
