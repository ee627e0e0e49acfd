// Constructors that no optimiser can fold into data run on the device, by priority and then in order. One
// of them has a variable that escapes, which the runtime must place with no team set up.
#include "check.h"

#pragma omp begin declare target
int made;
int *volatile escaped;

struct Table {
  int number, *squares;
  Table(int count) : number(++made), squares((int *)malloc(count * sizeof(int))) {
    int local[4] = {count, 1, 2, 3};
    escaped = local;
    for (int i = 0; i < escaped[0]; i++) squares[i] = i * i;
  }
  ~Table() { free(squares); }
};

Table second(10), third(100);
__attribute__((init_priority(200))) Table first(3);
#pragma omp end declare target

int main() {
  int numbers[3] = {}, sum = 0;
  made = -1;
#pragma omp target map(from : numbers, sum)
  {
    numbers[0] = first.number, numbers[1] = second.number, numbers[2] = third.number;
    sum = made + first.squares[2] + second.squares[9] + third.squares[99];
  }
  CHECK(numbers[0] == 1 && numbers[1] == 2 && numbers[2] == 3);
  CHECK(sum == 3 + 4 + 81 + 9801);
  puts("ok");
}
