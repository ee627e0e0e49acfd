/* A kernel to stop in. Its array holds 41 on the device and -1 on the host. */
#include "check.h"

int main(void) {
  int values[1] = {41};
#pragma omp target data map(tofrom : values)
  {
    values[0] = -1;
#pragma omp target
    {
      values[0]++; /* break here */
    }
  }
  CHECK(values[0] == 42);
  puts("ok");
}
