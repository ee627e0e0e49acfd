/* A parallel loop inside another leaves its sum in the outer thread's variable. Keep this the only kernel:
   others can keep the optimiser from inlining the outer region into the runtime. */
#include <stdio.h>

int main(void) {
  int got[4][40], wrong = 0;
#pragma omp target teams distribute map(from : got)
  for (int zone = 0; zone < 4; zone++) {
#pragma omp parallel for
    for (int group = 0; group < 40; group++) {
      int part = 0;
#pragma omp parallel for reduction(+ : part)
      for (int k = 1; k <= 6; k++) part += k;
      got[zone][group] = part;
    }
  }
  for (int i = 0; i < 160; i++) wrong += got[i / 40][i % 40] != 21;
  puts(wrong ? "wrong" : "ok");
}
