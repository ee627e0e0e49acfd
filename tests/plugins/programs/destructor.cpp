// clang 16 has the runtime destroy a device's globals, after all the program's exit handlers.
#include "check.h"

#pragma omp declare target
struct Counter {
  volatile int value;
  Counter() { value = 5; }
  ~Counter() { value = 0; }
};
Counter counter;
#pragma omp end declare target

int main() {
  int seen = 0;
#pragma omp target map(from : seen)
  seen = counter.value;
  CHECK(seen == 5);
  puts("ok");
}
