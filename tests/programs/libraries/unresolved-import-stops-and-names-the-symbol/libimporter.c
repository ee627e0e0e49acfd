#pragma omp begin declare target
int host_only_discount(int price);
#pragma omp end declare target

int checkout(int price) {
#pragma omp target map(price)
  price = host_only_discount(price);
  return price;
}
