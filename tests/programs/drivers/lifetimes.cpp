// Device globals are constructed once, when they can print, and destroyed at exit in reverse.
#include <omp.h>
#include <stdio.h>

#pragma omp begin declare target
struct Loud {
  int number;
  Loud(int number) : number(number) {
    if (!omp_is_initial_device()) printf("made %d on %d\n", number, omp_get_device_num());
  }
  ~Loud() {
    if (!omp_is_initial_device()) printf("ended %d\n", number);
  }
};

Loud first(1), second(2);
#pragma omp end declare target

int main() {
#pragma omp target device(1)
  printf("sum %d\n", first.number + second.number);
}
