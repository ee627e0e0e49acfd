/* A library that is closed as soon as it is opened. */
#pragma omp declare target
int passerby = 0;
#pragma omp end declare target
