// A kernel frees a list, and then reads it.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int last = 0;
#pragma omp target map(from: last)
  {
    int *list = calloc(4, sizeof *list);
    list[3] = 7;
#ifndef FIXED
    free(list);
#endif
    last = list[3]; // @use-after-free
#ifdef FIXED
    free(list);
#endif
  }
  puts(last != 7 ? "wrong" : "ok");
  return last != 7;
}
