// A section is one element longer than the host's array.
#include <stdio.h>

double weights[32];

int main(int argc, char **argv) {
#ifdef FIXED
  int count = 31 + argc;
#else
  int count = 32 + argc;
#endif
  double first = 1;
#pragma omp target map(to: weights[0:count]) map(from: first) // @out-of-bounds weights
  first = weights[0];
  puts(first != 0 ? "wrong" : "ok");
  return first != 0;
}
