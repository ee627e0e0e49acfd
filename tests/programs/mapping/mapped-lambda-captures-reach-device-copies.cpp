// The references and pointers that a mapped lambda holds lead to the device's copies, and the
// lambda still works on the host afterwards.
#include "check.h"

template <class Body> static void launch(Body body) {
#pragma omp target map(to : body)
  body();
}

int main() {
  int total = 1, items[2] = {20, 300}, *pointer = items, offset = 4000;
  auto add = [&total, pointer, offset] { total += pointer[1] + offset; };
#pragma omp target data map(tofrom : total) map(to : items)
  {
    total = items[1] = -1;
    launch(add);
    CHECK(total == -1);
  }
  CHECK(total == 4301);
  add();
  CHECK(total == 8300);
  puts("ok");
}
