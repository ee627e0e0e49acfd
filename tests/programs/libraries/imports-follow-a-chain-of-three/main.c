/* A kernel reaches functions and variables through a chain of three libraries, and at each step
   gets the copies on its own device. */
#include "check.h"

extern int ones, tens;
int top(int device);

int main(void) {
  ones = tens = -1000;
  CHECK(top(0) == 221);
  CHECK(top(0) == 332);
  CHECK(top(3) == 221);
  CHECK(ones == -1000 && tens == -1000);
  CHECK(device_copy(&ones, 0) == 3 && device_copy(&tens, 3) == 20);
  puts("ok");
}
