/* Calls prime.rs from a kernel, with the index that its argument gives. */
#include <stdio.h>
#include <stdlib.h>

#if defined(__NVPTX__) || defined(__AMDGCN__)
int prime(unsigned index);
#else
static int prime(unsigned index) { return 0; }
#endif

int main(int count, char **words) {
  int index = atoi(words[count - 1]), found = 0;
#pragma omp target map(from : found)
  found = prime(index);
  printf("%d ok\n", found);
}
