// A child is the first to offload, and reads a table that it has changed and not sent.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  int status = 1, table[4] = {0}, seen = 1;
  if (fork() == 0) {
#pragma omp target data map(to: table)
    {
      table[0] = 1;
#pragma omp target map(from: seen)
      seen = table[0];
    }
    return seen;
  }
  wait(&status);
  puts(status ? "wrong" : "ok");
}
