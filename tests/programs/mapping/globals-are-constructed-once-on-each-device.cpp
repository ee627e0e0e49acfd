// The constructors of declare target globals run on each device, once, in order of definition.
#include "check.h"

#pragma omp begin declare target
volatile int constructed = 0; // volatile keeps the compiler from running the constructors itself

struct Ticket {
  int number;
  Ticket *self;
  Ticket() : number(constructed + 1), self(this) { constructed = number; }
};
Ticket first, second;
#pragma omp end declare target

int main() {
  CHECK(constructed == 2);
  first.number = second.number = constructed = -1;
  for (int launch = 0; launch < 8; launch++) {
    int digits = 0, own = 0;
#pragma omp target device(launch % 4) map(from : digits, own)
    digits = 100 * constructed + 10 * first.number + second.number, own = second.self == &second;
    CHECK(digits == 212 && own);
  }
  puts("ok");
}
