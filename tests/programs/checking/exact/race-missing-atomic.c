// Threads with the same value count into the same bin.
#include <stdio.h>

int main(void) {
  enum { N = 4096, BINS = 16 };
  int value[N], bins[BINS] = {0};
  for (int i = 0; i < N; i++) value[i] = i * 7 % BINS;
#pragma omp target teams distribute parallel for map(to: value) map(tofrom: bins)
  for (int i = 0; i < N; i++) {
#ifdef FIXED
#pragma omp atomic update
#endif
    bins[value[i]]++; // @race bins
  }
  int bad = 0;
  for (int b = 0; b < BINS; b++) bad |= bins[b] != N / BINS;
  puts(bad ? "wrong" : "ok");
  return bad;
}
