// `critical` excludes the threads of one team only, and four teams append to one list.
#include <stdio.h>

int main(void) {
  enum { N = 512 };
  int hits[N] = {0}, found = 0;
#pragma omp target teams distribute parallel for num_teams(4) map(tofrom: hits, found)
  for (int i = 0; i < N; i++) {
    if (i % 8) continue;
    int slot;
#ifdef FIXED
#pragma omp atomic capture
#else
#pragma omp critical
#endif
    slot = found++; // @race found
    hits[slot] = i;
  }
  puts(found != N / 8 ? "wrong" : "ok");
  return found != N / 8;
}
