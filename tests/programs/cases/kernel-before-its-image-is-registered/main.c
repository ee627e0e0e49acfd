/* A library's constructor calls back into the program, whose kernel then runs before the program's
   own constructors have registered its image. The runtime finds the image in the loaded program,
   and the later registration keeps its state. Basis: OpenMP is silent; a user expects the order
   of constructors not to matter. */
#include "check.h"

extern int first_ticket;
int tickets;
#pragma omp declare target(tickets)

int take_ticket(void) {
  int seen = 0;
#pragma omp target map(from : seen)
  seen = ++tickets;
  return seen;
}

int main(void) {
  CHECK(first_ticket == 1 && take_ticket() == 2 && tickets == 0);
  puts("ok");
}
