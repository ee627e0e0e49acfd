// Threads write neighbouring bytes, and set the bit-fields of records that nothing has filled.
#include <stdio.h>

struct flags {
  unsigned kind : 3, is_odd : 1, spare : 9;
};

int main(void) {
  enum { N = 300 };
  char letters[N];
  struct flags flags[N];
  int odd = 0;
#pragma omp target teams distribute parallel for map(from: letters, flags) reduction(+: odd)
  for (int i = 0; i < N; i++) {
    letters[i] = 'a' + i % 26;
    flags[i].kind = 5;
    flags[i].is_odd = i % 2;
    odd += flags[i].is_odd;
  }
  int bad = letters[27] != 'b' || flags[3].kind != 5 || odd != N / 2;
  puts(bad ? "wrong" : "ok");
  return bad;
}
