#pragma omp begin declare target
extern int stock;
int withdraw(int amount);
#pragma omp end declare target

int withdraw_half(int device) {
  int left = 0;
#pragma omp target device(device) map(from : left)
  left = withdraw(stock / 2);
  return left;
}
