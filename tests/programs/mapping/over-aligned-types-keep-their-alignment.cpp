// The device copy of an over-aligned object is aligned as its type demands, whether the object is
// mapped whole, mapped by a member or firstprivate.
#include "check.h"

template <size_t Alignment> struct alignas(Alignment) Block {
  int first, second, third;
};

template <size_t Alignment> static void check_alignment() {
  Block<Alignment> blocks[4] = {}, &block = blocks[0], own = {7, 8, 9};
  uintptr_t address = 1;
  for (Block<Alignment> &each : blocks) {
#pragma omp target enter data map(to : each)
#pragma omp target map(from : address)
    address = (uintptr_t)&each;
    CHECK(address % Alignment == 0 && address != (uintptr_t)&each);
  }
  for (Block<Alignment> &each : blocks) {
#pragma omp target exit data map(release : each)
  }

#pragma omp target map(to : block.second, block.third) map(from : address)
  address = (uintptr_t)&block.second;
  CHECK(address % Alignment == sizeof(int) && address != (uintptr_t)&block.second);

  char before[3] = {1, 2, 3};
  int sum = 0;
#pragma omp target firstprivate(before, own) map(from : address, sum)
  address = (uintptr_t)&own, sum = before[2] + own.third++;
  CHECK(address % Alignment == 0 && sum == 12 && own.third == 9);
}

int main() {
  check_alignment<32>();
  check_alignment<64>();
  check_alignment<256>();
  check_alignment<4096>();
  puts("ok");
}
