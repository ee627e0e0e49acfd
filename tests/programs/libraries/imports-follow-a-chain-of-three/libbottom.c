#pragma omp begin declare target
int ones = 1;
int bottom(void) { return ones++; }
#pragma omp end declare target
