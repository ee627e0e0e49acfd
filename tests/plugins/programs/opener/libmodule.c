#pragma omp declare target
int module = 0;
#pragma omp end declare target
