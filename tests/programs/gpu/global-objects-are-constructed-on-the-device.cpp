// The constructors of device globals run on the device, once and in order, before the first kernel.
#include "check.h"

#pragma omp begin declare target
int constructed = 0;

struct Numbered {
  int number = ++constructed, on_host = omp_is_initial_device();
  const int *counter = &constructed;
  virtual int scaled() const { return number; }
};
struct Tenfold : Numbered {
  int scaled() const override { return 10 * number; }
};

Numbered first;
Tenfold rest[2];
int total = first.number + rest[0].number + rest[1].number;
#pragma omp end declare target

int main() {
  constructed = total = first.number = -1;
  for (int launch = 0; launch < 2; launch++) {
    int count = 0, sum = 0, scaled[3] = {};
#pragma omp target map(from : count, sum)
    count = constructed, sum = total++;
    CHECK(count == 3 && sum == 6 + launch && total == -1);
#pragma omp target parallel for num_threads(3) map(tofrom : scaled)
    for (int i = 0; i < 3; i++) {
      const Numbered *object = i ? &rest[i - 1] : &first;
      if (object->counter == &constructed && !object->on_host) scaled[i] = object->scaled();
    }
    CHECK(scaled[0] == 1 && scaled[1] == 20 && scaled[2] == 30);
  }
  puts("ok");
}
