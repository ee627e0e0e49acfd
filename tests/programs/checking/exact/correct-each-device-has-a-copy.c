// Two devices each work on a copy of one array, and the host reads their results in turn.
#include <stdio.h>

int main(void) {
  enum { N = 256 };
  int values[N] = {0}, bad = 0;
  for (int device = 0; device < 2; device++) {
#pragma omp target enter data map(to: values) device(device)
#pragma omp target teams distribute parallel for device(device)
    for (int i = 0; i < N; i++) values[i] += device;
  }
  for (int device = 0; device < 2; device++) {
#pragma omp target exit data map(from: values) device(device)
    for (int i = 0; i < N; i++) bad |= values[i] != device;
  }
  puts(bad ? "wrong" : "ok");
  return bad;
}
