// A kernel uses containers, algorithms and static locals with libstdc++'s assertions on. A call that would
// throw stops it with the exception's message.
#define _GLIBCXX_ASSERTIONS
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <numeric>
#include <string_view>
#include <vector>

#include "check.h"

#pragma omp begin declare target
static int times_made;

struct Table {
  int first;
  explicit Table(int seed) : first(seed * 7) {
#pragma omp atomic
    times_made++;
  }
  ~Table() { first = 0; }
};

static int constant(int seed) {
  static const Table table(seed);
  return table.first;
}

struct alignas(256) Wide {
  int value;
};

static int evaluate(const char *text, int n, int index) {
  std::vector<int> keys;
  for (int i = 0; i < 20 + n; i++) keys.push_back((i * 7 + n) % 23);
  std::sort(keys.begin(), keys.end());
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  std::array<float, 4> x = {0.5f, 1.5f, 2.5f, float(n)};
  auto wide = std::make_unique<Wide>(Wide{n});
  int misalignment = reinterpret_cast<uintptr_t>(wide.get()) % 256;
  int place = std::string_view(text).substr(n % 8).find(';');
  return std::accumulate(keys.begin(), keys.end(), keys.at(index)) + std::clamp(std::floor(x[3]), x[1], x[2]) + place + misalignment;
}
#pragma omp end declare target

static void run(long index) {
  int got[200], made = 0;
  char text[] = "alpha=1;beta=22;gamma=333";
#pragma omp target teams distribute parallel for map(to : text) map(from : got)
  for (int i = 0; i < 200; i++) got[i] = evaluate(text, i % 32, index) + 1000 * constant(6);
#pragma omp target map(from : made)
  made = times_made + constant(9);
  for (int i = 0; i < 200; i++) CHECK(got[i] == evaluate(text, i % 32, 3) + 42000);
  CHECK(made == 43);
}

int main() {
  int status = in_child(run, 99);
  CHECK(stopped_cleanly(status) && strstr(said, "out_of_range") && strstr(said, "(which is 99)"));
  run(3);
  puts("ok");
}
