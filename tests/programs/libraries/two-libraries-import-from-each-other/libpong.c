#pragma omp begin declare target
extern int pings;
int ping(int left);

int pongs = 0;
int pong(int left) {
  pongs++;
  return left ? ping(left - 1) : 100 * pings + pongs;
}
#pragma omp end declare target

int start_with_pong(int device, int left) {
#pragma omp target device(device) map(left)
  left = pong(left);
  return left;
}
