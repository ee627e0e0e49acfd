#pragma omp begin declare target
static int total;
#pragma omp end declare target

/* Adds to this library's total on the device, and returns the sum. */
int add(int amount) {
  int sum = 0;
#pragma omp target map(from : sum)
  sum = total += amount;
  return total == 0 ? sum : -1;
}
