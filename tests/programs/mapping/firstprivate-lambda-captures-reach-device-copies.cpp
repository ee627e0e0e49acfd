// A firstprivate lambda is a fresh copy in each launch, whose captures lead to the device's data.
#include "check.h"

int main() {
  int total = 1, items[2] = {20, 300}, *pointer = items, calls = 0;
  auto add = [&total, pointer, calls]() mutable { total += pointer[1] * ++calls; };
#pragma omp target data map(tofrom : total) map(to : items)
  {
    total = items[1] = -1;
    for (int launch = 0; launch < 2; launch++) {
#pragma omp target firstprivate(add)
      add(), add();
    }
    CHECK(total == -1);
  }
  CHECK(total == 1801);
  add();
  CHECK(total == 1800);
  puts("ok");
}
