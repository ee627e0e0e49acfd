/* Not declare target, so this library's image lacks it. */
int host_only_discount(int price) { return price - 1; }

int doubled(int n) {
#pragma omp target map(n)
  n *= 2;
  return n;
}
