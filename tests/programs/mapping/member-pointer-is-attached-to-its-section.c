/* A member pointer reaches the device copy of its section, even one that starts at an offset, and
   keeps its host value when the struct is copied back. Clang 22 emits this as an ATTACH item. */
#include "check.h"

int main(void) {
  int in[6] = {0, 10, 20, 30, 40, 50}, out[2] = {0, 0};
  struct { int sum, *in, *out; } s = {0, in, out};
#pragma omp target map(tofrom : s) map(to : s.in[2 : 2]) map(from : s.out[1 : 1])
  s.sum = s.in[2]++ + s.in[3]++, s.out[1] = s.in[3];
  CHECK(s.sum == 50 && in[2] == 20 && in[3] == 30 && out[0] == 0 && out[1] == 31);
  CHECK(s.in == in && s.out == out);
  CHECK(!omp_target_is_present(&s, 0) && !omp_target_is_present(&in[2], 0));

  /* The pointee is there first, and the pointer is the new one. */
#pragma omp target data map(to : in)
  {
    in[4] = -1;
#pragma omp target map(tofrom : s) map(to : s.in[4 : 1])
    s.sum = s.in[4];
  }
  CHECK(s.sum == 40 && s.in == in);
  puts("ok");
}
