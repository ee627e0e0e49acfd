/* With _GLIBCXX_ASSERTIONS, as Meson and several distributions set it, a kernel still indexes std::array
   and calls std::clamp and std::floor. Basis: C++; a passing assertion must not break the build. */
#define _GLIBCXX_ASSERTIONS 1
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#define CHECK(c) ((c) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #c), exit(1)))

int main() {
  std::array<float, 16> x, got;
  int last = 15;
  for (int i = 0; i < 16; i++) x[i] = 0.75f * i;
#pragma omp target teams distribute parallel for map(to : x) map(from : got)
  for (int i = 0; i <= last; i++) got[i] = std::clamp(std::floor(x[i]), x[4], x[last - 3]);
  for (int i = 0; i < 16; i++) CHECK(got[i] == std::clamp(std::floor(x[i]), 3.f, 9.f));
  puts("ok");
}
