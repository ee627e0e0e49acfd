/* Updates a variable of its own, and launches nothing. */
#include "check.h"

#pragma omp declare target
int level = 1;
#pragma omp end declare target

int main(void) {
  int unrelated = 0;
#pragma omp target enter data map(to : unrelated)
  fputs("the unrelated variable is mapped\n", stderr);
#pragma omp target update from(level)
  puts("ok");
}
