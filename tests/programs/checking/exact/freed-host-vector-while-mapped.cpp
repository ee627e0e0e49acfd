// A vector grows while it is mapped, and the results are copied into the storage that it gave up.
#include <cstdio>
#include <vector>

int main() {
  constexpr int n = 100;
  std::vector<int> values(n, 1);
#ifdef FIXED
  values.reserve(2 * n);
#endif
  int *data = values.data();
#pragma omp target enter data map(to: data[0:n])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) data[i] *= 5;
  values.resize(2 * n);
#pragma omp target exit data map(from: data[0:n]) // @use-after-free data
  bool bad = values[0] != 5 || values[n - 1] != 5;
  std::puts(bad ? "wrong" : "ok");
  return bad;
}
