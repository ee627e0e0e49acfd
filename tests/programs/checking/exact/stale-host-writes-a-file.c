// The host writes a field to a pipe, and reads new values over its second half. Both are system calls on
// pages whose other bytes only the device has updated, and must work.
#include <stdio.h>
#include <unistd.h>

int main(void) {
  enum { HALF = 64 };
  static int field[2 * HALF];
  int ends[2], bad = pipe(ends);
#pragma omp target data map(to: field)
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 2 * HALF; i++) field[i] = i + 1;
#ifdef FIXED
#pragma omp target update from(field[0:HALF])
#endif
    bad |= write(ends[1], field, sizeof field / 2) != sizeof field / 2; // @stale-host-read field
    bad |= read(ends[0], field + HALF, sizeof field / 2) != sizeof field / 2;
  }
  bad |= field[2 * HALF - 1] != HALF;
  puts(bad ? "wrong" : "ok");
  return bad;
}
