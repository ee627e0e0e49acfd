#pragma omp begin declare target
int tally = 40;
#pragma omp end declare target

int bump(void) {
  int seen = 0;
  tally = -1; /* host copy only */
#pragma omp target map(from : seen)
  seen = ++tally;
  return seen;
}
