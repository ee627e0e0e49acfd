/* The program's kernel calls a declare target function of a shared library that has no kernel
   of its own. The device version runs, and it works on the device copy of the library's data.
   Basis: OpenMP, declare target (a device version of the procedure is called). */
#include "check.h"

#pragma omp begin declare target
int next_ticket(void);
#pragma omp end declare target
void set_host_tickets(int n);

static int ticket_from(int device) {
  int ticket = 0;
#pragma omp target device(device) map(from : ticket)
  ticket = next_ticket();
  return ticket;
}

int main(void) {
  set_host_tickets(500); /* each device still counts from 10 */
  CHECK(ticket_from(0) == 11);
  CHECK(ticket_from(0) == 12);
  CHECK(ticket_from(1) == 11);
  CHECK(next_ticket() == 501);
  puts("ok");
}
