// The task of a `nowait` region destroys its private objects once.
#include <atomic>

#include "check.h"

static std::atomic<int> alive;

struct Counted {
  int value = 7;
  Counted() { count(1); }
  Counted(const Counted &other) : value(other.value) { count(1); }
  ~Counted() { count(-1); }
  static void count(int change) {
#if !defined(__NVPTX__) && !defined(__AMDGCN__)
    alive += change;
#endif
  }
};

int main() {
  int seen = 0;
  {
    Counted counted;
#pragma clang diagnostic ignored "-Wopenmp-mapping"
#pragma omp target nowait firstprivate(counted) map(seen)
    seen = counted.value;
#pragma omp taskwait
  }
  CHECK(seen == 7 && alive == 0);
  puts("ok");
}
