// A level of exactly 1.0 falls one past the end of a table on the device.
#include <stdio.h>

enum { BANDS = 8, N = 101 };
float gain[BANDS];
#pragma omp declare target(gain)

int main(void) {
  float level[N], out[N];
  for (int b = 0; b < BANDS; b++) gain[b] = b + 1;
  for (int i = 0; i < N; i++) level[i] = i / 100.0f;
#pragma omp target update to(gain)
#pragma omp target teams distribute parallel for map(to: level) map(from: out)
  for (int i = 0; i < N; i++) {
    int band = level[i] * BANDS;
#ifdef FIXED
    if (band == BANDS) band--;
#endif
    out[i] = gain[band] * level[i]; // @out-of-bounds gain
  }
  int bad = out[N - 1] != BANDS;
  puts(bad ? "wrong" : "ok");
  return bad;
}
