/* An image with KERNELS kernels, which is 10, 100 or 1000. One of them is launched. */
#include "check.h"

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define TIMES_1                                                                                    \
  void JOIN(add, __COUNTER__)(int *total) { _Pragma("omp target map(total[0 : 1])")++ *total; }
#define TEN(x) x() x() x() x() x() x() x() x() x() x()
#define TEN_MORE(x) x() x() x() x() x() x() x() x() x() x()
#define TEN_AGAIN(x) x() x() x() x() x() x() x() x() x() x()
#define ONE() TIMES_1
#define TIMES_10() TEN(ONE)
#define TIMES_100() TEN_MORE(TIMES_10)
#define TIMES_1000() TEN_AGAIN(TIMES_100)

JOIN(TIMES_, KERNELS)()

int main(void) {
  int total = 0;
  add7(&total);
  CHECK(total == 1 && on_device());
  puts("ok");
}
