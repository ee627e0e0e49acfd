// A polynomial of degree 4 has five terms, and the kernel's scratch array holds four.
#include <stdio.h>

#ifdef FIXED
enum { TERMS = 5 };
#else
enum { TERMS = 4 };
#endif

int main(int argc, char **argv) {
  enum { N = 64 };
  int degree = 3 + argc, value[N];
#pragma omp target teams distribute parallel for map(from: value)
  for (int x = 0; x < N; x++) {
    int powers[TERMS], power = 1, sum = 0;
    for (int k = 0; k <= degree; k++, power *= x)
      powers[k] = power; // @out-of-bounds powers
    for (int k = 0; k < degree; k++) sum += powers[k];
    value[x] = sum;
  }
  int bad = value[2] != 15;
  puts(bad ? "wrong" : "ok");
  return bad;
}
