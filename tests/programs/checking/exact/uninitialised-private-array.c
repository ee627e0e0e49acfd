// `private` gives each thread a new array, without the values that the host put in it.
#include <stdio.h>

int main(void) {
  enum { N = 128 };
  int weight[4] = {0, 10, 20, 30}, kind[N], score[N];
  for (int i = 0; i < N; i++) kind[i] = i % 4;
#ifdef FIXED
#pragma omp target teams distribute parallel for firstprivate(weight) map(to: kind) map(from: score)
#else
#pragma omp target teams distribute parallel for private(weight) map(to: kind) map(from: score)
#endif
  for (int i = 0; i < N; i++) {
    weight[0] = i;
    score[i] = weight[kind[i]]; // @unfilled-read weight
  }
  int bad = score[4] != 4 || score[5] != 10 || score[N - 1] != 30;
  puts(bad ? "wrong" : "ok");
  return bad;
}
