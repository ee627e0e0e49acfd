/* A library's kernel uses a device function and variable of the program, which registers later. */
#include "check.h"

#pragma omp begin declare target
int stock = 64;
int withdraw(int amount) { return stock -= amount; }
#pragma omp end declare target
int withdraw_half(int device);

int main(void) {
  stock = -1000;
  CHECK(withdraw_half(0) == 32);
#pragma omp target
  withdraw(12);
  CHECK(withdraw_half(0) == 10);
  CHECK(withdraw_half(1) == 32);
  CHECK(stock == -1000);
  puts("ok");
}
