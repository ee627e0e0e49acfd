/* A library that was built with the release, for a program that is built today. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 4096 };

char *filled_block(int byte) {
  printf("the library fills with %d\n", byte);
  return memset(malloc(SIZE), byte, SIZE);
}
#pragma omp declare target to(filled_block)

char *filled_by_own_kernel(int byte) {
  char *block;
#pragma omp target map(from : block)
  block = filled_block(byte);
  return block;
}
