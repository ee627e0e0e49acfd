// A section is [start:length], not [start:end], so the last chunk's copy leaves the host's buffer.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 512, chunk = 256;
  int *samples = malloc(n * sizeof *samples);
  for (int i = 0; i < n; i++) samples[i] = 1;
  int total = 0;
  for (int start = 0; start < n; start += chunk) {
    int end = start + chunk;
#ifdef FIXED
#pragma omp target teams distribute parallel for map(to: samples[start:chunk]) reduction(+: total)
#else
#pragma omp target teams distribute parallel for map(to: samples[start:end]) reduction(+: total) // @out-of-bounds samples
#endif
    for (int i = start; i < end; i++) total += samples[i];
  }
  free(samples);
  puts(total != n ? "wrong" : "ok");
  return total != n;
}
