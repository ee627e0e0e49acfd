// The host refills its buffer while a `nowait` region may still be copying it.
#include <stdio.h>

enum { N = 2048 };
int batch[N], out[N];

int main(void) {
  for (int i = 0; i < N; i++) batch[i] = i;
#pragma omp target teams distribute parallel for nowait map(to: batch) map(from: out)
  for (int i = 0; i < N; i++) out[i] = batch[i] + 1;
#ifdef FIXED
#pragma omp taskwait
#endif
  for (int i = 0; i < N; i++)
    batch[i] = N + i; // @race batch
#pragma omp taskwait
  int bad = batch[0] != N;
  for (int i = 0; i < N; i++) bad |= out[i] != i + 1;
  puts(bad ? "wrong" : "ok");
  return bad;
}
